#include "datasets/formats/parquet_module.h"

#include <parquet/column_reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

namespace {

/// The column's number, or -1. A required one that is absent throws.
int find_string_column(const parquet::SchemaDescriptor& schema, const std::string& name,
                       const char* key, bool required) {
  std::string choices;
  for (int number = 0; number < schema.num_columns(); ++number) {
    const parquet::ColumnDescriptor& column = *schema.Column(number);
    if (column.physical_type() == parquet::Type::BYTE_ARRAY && column.max_repetition_level() == 0) {
      if (column.path()->ToDotString() == name) {
        return number;
      }
      choices += (choices.empty() ? "'" : ", '") + column.path()->ToDotString() + "'";
    }
  }
  if (required) {
    throw parquet::ParquetException("there is no column of strings named '" + name + "'; set " +
                                    key + " to one of: " + choices);
  }
  return -1;
}

/// Valid until the next call on that column.
std::string_view next_value(parquet::ColumnReader& column) {
  parquet::ByteArray value;
  std::int16_t definition = 0;
  std::int64_t values = 0;
  if (static_cast<parquet::ByteArrayReader&>(column).ReadBatch(1, &definition, nullptr, &value,
                                                               &values) != 1) {
    throw parquet::ParquetException("a column has fewer values than the file has rows");
  }
  return values == 0 ? "" : std::string_view(reinterpret_cast<const char*>(value.ptr), value.len);
}

void read_rows(const posweep::ParquetRequest& request, std::int64_t& row) {
  parquet::ReaderProperties properties;
  properties.enable_buffered_stream();  // else a whole row group is read at once
  properties.set_page_checksum_verification(true);
  const auto file = parquet::ParquetFileReader::OpenFile(request.path, false, properties);
  const parquet::SchemaDescriptor& schema = *file->metadata()->schema();
  const int text_column = find_string_column(schema, request.text_column, "text_field", true);
  const int subset_column =
      find_string_column(schema, request.subset_column, "subset_field", request.subset_required);
  for (int number = 0; number < file->metadata()->num_row_groups(); ++number) {
    const auto group = file->RowGroup(number);
    const auto texts = group->Column(text_column);
    const auto subsets = subset_column < 0 ? nullptr : group->Column(subset_column);
    for (std::int64_t left = group->metadata()->num_rows(); left > 0; --left) {
      ++row;
      if (!request.visit(next_value(*texts), subsets ? next_value(*subsets) : "")) {
        return;
      }
    }
  }
}

}  // namespace

void posweep_read_parquet(posweep::ParquetRequest& request) {
  std::int64_t row = 0;
  try {
    read_rows(request, row);
  } catch (const parquet::ParquetException& error) {
    request.problem = (row > 0 ? "row " + std::to_string(row) + ": " : "") + error.what();
  }
}
