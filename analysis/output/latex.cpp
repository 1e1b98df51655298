#include "analysis/output/latex.h"

#include <fmt/format.h>

#include "analysis/output/standings.h"
#include "analysis/output/words.h"
#include "support/text.h"

namespace posweep::analysis {
namespace {

std::string latex_text(const std::string& text) {
  static const std::map<char, std::string_view> kEscapes = {{'\\', "\\textbackslash{}"},
                                                            {'~', "\\textasciitilde{}"},
                                                            {'^', "\\textasciicircum{}"},
                                                            {'<', "\\textless{}"},
                                                            {'>', "\\textgreater{}"},
                                                            {'|', "\\textbar{}"},
                                                            {'[', "{[}"},
                                                            {']', "{]}"},
                                                            {'*', "{*}"}};
  std::string escaped;
  for (const char c : shortened(text, text.size())) {
    if (const auto found = kEscapes.find(c); found != kEscapes.end()) {
      escaped += found->second;
    } else {
      escaped += std::string_view("#$%&_{}").find(c) == std::string_view::npos ? "" : "\\";
      escaped += c;
    }
  }
  constexpr std::string_view kPlusMinus = "±";
  for (auto at = escaped.find(kPlusMinus); at != std::string::npos; at = escaped.find(kPlusMinus)) {
    escaped.replace(at, kPlusMinus.size(), "$\\pm$");
  }
  return escaped;
}

std::string latex_table(const Table& table, const std::string& label) {
  std::string body;
  for (std::size_t row = 0; row < table.grid.size(); ++row) {
    std::vector<std::string> cells;
    for (const std::string& cell : table.grid[row]) {
      const bool bold = table.bold.contains({row, cells.size()});
      cells.push_back(bold ? fmt::format("\\textbf{{{}}}", latex_text(cell)) : latex_text(cell));
    }
    body += fmt::format("    {} \\\\\n{}", join(cells, " & "), row == 0 ? "    \\midrule\n" : "");
  }
  return fmt::format(R"(% Needs \usepackage{{booktabs}}.
\begin{{table}}
  \centering
  \caption{{{}.}}
  \label{{tab:{}}}
  \begin{{tabular}}{{{}{}}}
    \toprule
{}    \bottomrule
  \end{{tabular}}
\end{{table}}
)",
                     latex_text(table.caption), label, std::string(table.text_columns, 'l'),
                     std::string(table.grid[0].size() - table.text_columns, 'r'), body);
}

/// Without the columns that a page has no room for.
Table short_pair_table(const Findings& findings) {
  if (findings.headline() == nullptr) {
    return {};
  }
  Table table = pair_table(findings, *findings.headline());
  for (auto& row : table.grid) {
    row.pop_back();
    row.erase(row.begin() + 3, row.begin() + 5);
  }
  table.text_columns = 3;
  Caveats all;
  for (const Caveats& of_pair : findings.headline()->caveats) {
    add_all(all, of_pair);
  }
  table.caption += all.empty() ? "" : ". Caveats: " + join(split(caveat_names(all), ' '), ", ");
  return table;
}

}  // namespace

std::map<std::string, std::string> latex_tables(const Findings& findings) {
  const auto& [axis, line, headline] = findings.focus;
  std::map<std::string, std::string> texts;
  for (const auto& [name, table] :
       {std::pair("perplexity", perplexity_table(findings.results, line, axis)),
        {"gaps", gap_table(findings)},
        {"verdicts", short_pair_table(findings)},
        {"extrapolation", extrapolation_table(findings)}}) {
    texts[name] = table.grid.size() > 1 ? latex_table(table, name) : "";
  }
  return texts;
}

}  // namespace posweep::analysis
