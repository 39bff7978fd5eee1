// A function tree with the weights of one event, and the questions that a report asks of it.
#pragma once

#include "analysis/function_tree.h"
#include "analysis/tally.h"
#include "base/result.h"

namespace rootward {

// What tells rows apart.
struct Grouping {
  bool comm = false;
  bool process = false;
  bool thread = false;
  bool module = false;
  bool function = false;

  bool has_tasks() const { return comm || process || thread; }
};

struct Cost {
  double self = 0;
  double total = 0;
  double count = 0;     // The samples, waits or calls behind `self`.
  double duration = 0;  // Of those calls, with their callees.
  u64 longest = 0;

  // Adds all but `total`, which would count recursion twice.
  void add_own(const Cost& other);
};

class CallTree {
 public:
  // With tasks in `grouping`, each child of the root is one comm, process or thread.
  // Trees that are to be compared share their `names`, and have one label for each name.
  CallTree(const Profile& profile, const Tally::EventTotals& event, Weight weight, const Grouping& grouping,
           const FunctionNames* names = nullptr);

  const FunctionTree& nodes() const { return nodes_; }
  const Grouping& grouping() const { return grouping_; }
  const std::vector<double>& totals() const { return totals_; }
  Cost cost(NodeId node) const;

  // For a label with the role comm: the fields that the grouping has.
  const Thread& task(LabelId label) const { return tasks_.at(label); }

 private:
  struct CallTimes {
    double duration = 0;
    u64 longest = 0;
  };

  NodeId task_node(const Thread& thread);

  Grouping grouping_;
  FunctionTree nodes_;
  std::vector<double> self_;
  std::vector<double> totals_;
  std::vector<double> counts_;    // Empty if they are the weights.
  std::vector<CallTimes> calls_;  // Empty for other events.
  std::map<LabelId, Thread> tasks_;
};

struct CostRow {
  LabelId task = 0;   // 0 unless the grouping has tasks.
  LabelId label = 0;  // A function; when grouping by module, any one of the module's.
  Cost cost;
};

// One row for each combination that the tree's grouping tells apart. A sample counts once in
// a row's total however often the function is on its stack.
std::vector<CostRow> breakdown(const CallTree& tree);

// By label: whether it is the one function that `name` names. The name may lack its qualifiers and
// arguments, or be any part that no other function has. "FILE:NAME" looks in one file or module.
Result<std::vector<bool>> find_function(const CallTree& tree, const std::string& name);

// Whether `name` is the whole name of a function, with or without its qualifiers and arguments.
bool names_function(const CallTree& tree, std::string_view name);

enum class Direction : u8 { callees, callers };

struct Neighbours {
  Cost function;

  // `total` weighs the samples in which the call between the two is on the stack. `self` and the counts
  // are the callee's, when called so. Markers and the root stand for callers that are not known.
  std::vector<CostRow> rows;
};

Neighbours neighbours(const CallTree& tree, const std::vector<bool>& function, Direction direction);

}  // namespace rootward
