import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.yarn.api.records.Container;

/** A timed stretch of work on a cluster. */
record Run(int grants, Reading start, Reading end) {
  private static final long QUIET_NS = 2_000_000_000L;

  /** Submits every ask and measures up to the last container delivered. */
  static Run burst(Cluster cluster) throws InterruptedException {
    int wanted = cluster.masters.stream().mapToInt(master -> master.app().asks()).sum();
    List<Container> held = new ArrayList<>(wanted);
    Reading start = Reading.now();
    for (Master master : cluster.masters) {
      held.addAll(master.ask(master.app().asks()));
    }
    Reading last = Reading.now();
    while (held.size() < wanted && System.nanoTime() - last.wallNs() < QUIET_NS) {
      cluster.sweep();
      int before = held.size();
      for (Master master : cluster.masters) {
        held.addAll(master.poll());
      }
      if (held.size() > before) {
        last = Reading.now();
      }
    }
    return new Run(held.size(), start, last);
  }

  /** Has the first application ask, wait and release, one at a time. */
  static Run roundTrips(Cluster cluster, int count) {
    Master master = cluster.masters.get(0);
    Reading start = Reading.now();
    for (int trip = 0; trip < count; trip++) {
      List<Container> granted = master.ask(1);
      long asked = System.nanoTime();
      while (granted.isEmpty()) {
        if (System.nanoTime() - asked > QUIET_NS) {
          throw new IllegalStateException("no node took the ask");
        }
        cluster.offerNode();
        granted = master.poll();
      }
      master.release(granted.get(0));
    }
    return new Run(count, start, Reading.now());
  }
}
