// What the views of a report and a difference have in common.
#pragma once

#include "output/json_writer.h"
#include "output/report.h"
#include "output/table.h"

namespace rootward::report {

// "NAME: 4,812 samples of cpu-clock, 4.82 s; 99.9% whole, 0.1% truncated".
std::string summary_of(const ReportSubject& subject);
void write_heading(const Report& report);

// "Samples", "Time" and so on: what an amount of the subject's weight is.
std::string amount_title(const ReportSubject& subject);

// "45.2%", in colour if it is large.
Cell share_cell(double part, double whole);
Cell name_cell(const Label& label);
Cell module_cell(const Label& label);

enum class CostLayout : u8 { self_first, total_first, total_only };

// The columns for a Cost, which depend on the kind of event, and the cells under them.
std::vector<Column> cost_columns(const ReportSubject& subject, CostLayout layout);
std::vector<Cell> cost_cells(const ReportSubject& subject, CostLayout layout, const Cost& cost);

// Says how many rows were left out, if any.
void write_omitted(std::size_t rows, const Terminal& terminal, OutputFile& out);

void write_subject_fields(const ReportSubject& subject, JsonWriter& json);
void write_label_fields(const Label& label, JsonWriter& json);
void write_cost_fields(const ReportSubject& subject, const Cost& cost, JsonWriter& json);

// The label of the function that find_function() found.
const Label& label_found(const CallTree& tree, const std::vector<bool>& found);

}  // namespace rootward::report
