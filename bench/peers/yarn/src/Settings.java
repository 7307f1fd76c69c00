import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;

/** The ResourceManager's configuration for a workload. A system property named yarn.* overrides a setting. */
final class Settings {
  private static final String RM = "yarn.resourcemanager.";
  private static final String CAPACITY = "yarn.scheduler.capacity.";
  static final String ASYNCHRONOUS = CAPACITY + "schedule-asynchronously.enable";
  private static final long HOUR_MS = 3_600_000;

  static Configuration of(Workload workload) {
    Configuration conf = new YarnConfiguration();
    conf.set(RM + "hostname", "127.0.0.1");
    for (String service : new String[] {"", "scheduler.", "resource-tracker.", "admin.", "webapp."}) {
      conf.set(RM + service + "address", "127.0.0.1:0");
    }
    conf.set("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping");
    // No process stands behind a node, an application master or a container, so none may expire.
    conf.setLong("yarn.nm.liveness-monitor.expiry-interval-ms", HOUR_MS);
    conf.setLong("yarn.am.liveness-monitor.expiry-interval-ms", HOUR_MS);
    conf.setLong(RM + "rm.container-allocation.expiry-interval-ms", HOUR_MS);
    conf.setLong(RM + "nodemanagers.heartbeat-interval-ms", HOUR_MS);

    conf.set(RM + "scheduler.class", CapacityScheduler.class.getName());
    conf.setLong("yarn.scheduler.maximum-allocation-mb", Integer.MAX_VALUE);
    conf.setInt("yarn.scheduler.maximum-allocation-vcores", Short.MAX_VALUE);
    conf.set(CAPACITY + "resource-calculator", DominantResourceCalculator.class.getName());
    conf.setBoolean(ASYNCHRONOUS, workload.roundTrips() == 0);
    conf.setInt(CAPACITY + "schedule-asynchronously.scheduling-interval-ms", 0);
    conf.setInt(CAPACITY + "per-node-heartbeat.maximum-offswitch-assignments", 1);
    conf.setInt(CAPACITY + "maximum-am-resource-percent", 1);
    addQueues(conf, workload);

    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("yarn.")) {
        conf.set(name, System.getProperty(name));
      }
    }
    return conf;
  }

  private static void addQueues(Configuration conf, Workload workload) {
    Map<String, Set<String>> children = new LinkedHashMap<>();
    long clusterCpu = workload.nodes().stream().mapToLong(Workload.Node::cpu).sum();
    for (Workload.Leaf leaf : workload.leaves()) {
      String path = "root";
      for (String name : leaf.path().substring("root.".length()).split("\\.")) {
        children.computeIfAbsent(path, parent -> new LinkedHashSet<>()).add(name);
        path += "." + name;
        conf.set(CAPACITY + path + ".capacity", "1w");
      }
      conf.set(CAPACITY + path + ".ordering-policy", "fair");
      conf.setInt(CAPACITY + path + ".user-limit-factor", -1);
      conf.setInt(CAPACITY + path + ".maximum-applications", workload.apps().size());
      if (leaf.maxCpu() != null) {
        // The half core keeps the cap whole when YARN multiplies the percentage back and rounds down.
        double percent = 100 * (leaf.maxCpu() + 0.5) / clusterCpu;
        conf.setDouble(CAPACITY + path + ".maximum-capacity", Math.min(100, percent));
      }
    }
    children.forEach((parent, names) -> conf.set(CAPACITY + parent + ".queues", String.join(",", names)));
  }
}
