#include "output/exports/tracks.h"

#include <algorithm>

namespace rootward::exports {

std::vector<Track> make_tracks(const Profile& profile, std::span<const Sample> samples, Weight weight,
                               FunctionTree& tree) {
  std::vector<Track> tracks(profile.threads.size());
  TreeBuilder builder(tree, profile);
  for (const Sample& sample : samples) {
    NodeId node = builder.place_under(kRootNode, sample);
    if (node == kRootNode) node = tree.child(node, tree.intern({"[unknown]"}));
    Track& track = tracks[sample.thread];
    track.thread = &profile.threads[sample.thread];
    track.points.push_back({sample.time, node, weight_of(sample, weight)});
    track.weight += weight_of(sample, weight);
  }
  std::erase_if(tracks, [](const Track& track) { return track.points.empty(); });
  std::stable_sort(tracks.begin(), tracks.end(),
                   [](const Track& a, const Track& b) { return a.weight > b.weight; });
  return tracks;
}

}  // namespace rootward::exports
