import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.File;
import java.io.IOException;
import java.util.List;
import org.apache.hadoop.yarn.api.records.Resource;

/** Mirrors bench/workloads.py. */
record Workload(String name, List<Node> nodes, List<Leaf> leaves, List<App> apps, int asksPerCall, int roundTrips) {
  static final ObjectMapper JSON = new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);

  record Node(String id, int cpu, long memoryGib, String zone) {
    Resource size() {
      return Resource.newInstance(memoryGib * 1024, cpu);
    }
  }

  record Leaf(String path, Integer maxCpu, Integer userMaxCpu) {}

  record App(String id, String queue, String user, int asks, int cpu, long memoryGib, String zone) {
    Resource shape() {
      return Resource.newInstance(memoryGib * 1024, cpu);
    }
  }

  static Workload read(String path) throws IOException {
    return JSON.readValue(new File(path), Workload.class);
  }

  boolean constrained() {
    return apps.stream().anyMatch(app -> app.zone != null) || leaves.stream().anyMatch(leaf -> leaf.userMaxCpu != null);
  }
}
