// Lists the virtual threads that wait without a carrier, from the JDK's thread containers.
//
// The program runs on meanwhile. A thread counts only if two readings of its state and frames agree, and a
// listing only if no collection has stopped the program during it. Of very many threads it reads a random
// part, each of which stands for some of the others.
#pragma once

#include <deque>
#include <random>

#include "runtimes/hotspot/heap.h"
#include "runtimes/hotspot/walker.h"

namespace rootward::hotspot {

class ParkedThreads {
 public:
  // `classes` reads through `budget`.
  ParkedThreads(const ObjectLayout& objects, Classes& classes, Walker& walker, Host& host,
                WorkBudget& budget);

  void list(const std::function<void(const ParkedTask&)>& visit);

 private:
  // An object, and how many of its kind it stands for.
  struct Weighted {
    u64 object = 0;
    double weight = 1;
  };

  struct Reading {
    bool operator==(const Reading& other) const { return state == other.state && bytes == other.bytes; }

    u32 state = 0;
    std::vector<java_chunk> chunks;
    std::vector<std::string> bytes;  // Of each chunk.
  };

  struct Found {
    std::vector<FrameId> frames;
    bool is_whole = false;
    bool is_runnable = false;
    double weight = 1;
  };

  static constexpr u64 kLineSize = 512;

  u64 count_collections() const;
  bool find_classes();
  bool read_all(std::size_t most_threads);
  void add_registered_sets();
  void add_scopes(u64 thread, double weight);
  void add_container(u64 container, double weight);
  std::vector<Weighted> keys_of(Weighted set, std::size_t most);
  void add_keys(u64 node, std::vector<Weighted>& keys);
  void add_thread(Weighted thread);
  std::optional<Found> read_thread(u64 thread);
  std::optional<Reading> reading_of(u64 thread);

  u64 class_of(u64 object) { return objects_.class_from(heap_.class_bits(object)); }
  u64 member(u64 object, const std::string& name);
  u64 static_address(u64 klass, const std::string& name);
  u64 word(u64 address);
  bool is_late() const { return monotonic_now() > deadline_; }

  const ObjectLayout& objects_;
  Classes& classes_;
  Walker& walker_;
  Host& host_;
  WorkBudget& budget_;
  const Heap heap_;
  HashMap<u64, std::string> lines_;  // What has been read of the process just now.

  u64 containers_ = 0;  // The class ThreadContainers, once the JVM has loaded it.
  u64 virtual_thread_ = 0;
  struct {
    u64 state, continuation, scopes, key, next, hash;
  } at_{};
  HashMap<u64, bool> is_runnable_;  // By the states in which a thread has frames and no carrier.

  // Of the listing under way.
  u64 time_ = 0;
  u64 deadline_ = 0;
  std::deque<Weighted> sets_;  // Of threads, and yet to be read.
  HashMap<u64, bool> seen_;
  std::vector<Found> found_;

  std::vector<Found> last_;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace rootward::hotspot
