import org.apache.hadoop.yarn.util.YarnVersionInfo;
import org.apache.log4j.ConsoleAppender;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.log4j.SimpleLayout;

/** Runs one workload file on Hadoop's CapacityScheduler and prints the measurement as a JSON line. */
public final class Main {
  /** The JIT compiler keeps making the scheduler faster for about this many grants. */
  private static final int WARM_UP_GRANTS = 200_000;
  private static final int MOST_WARM_UPS = 15;

  record Result(int grants, double wallS, double cpuS, double peakMib, String version) {}

  public static void main(String[] args) {
    Logger.getRootLogger().removeAllAppenders();
    Logger.getRootLogger().addAppender(new ConsoleAppender(new SimpleLayout(), ConsoleAppender.SYSTEM_ERR));
    Logger.getRootLogger().setLevel(Level.ERROR);
    int status = 1;
    try {
      if (args.length != 1) {
        throw new IllegalArgumentException("usage: Main WORKLOAD.json");
      }
      System.out.println(Workload.JSON.writeValueAsString(measure(Workload.read(args[0]))));
      status = 0;
    } catch (Throwable error) {
      System.out.println(error);
      error.printStackTrace();
    }
    // The ResourceManager's threads would keep the process alive after a failure.
    System.exit(status);
  }

  private static Result measure(Workload workload) throws Exception {
    if (workload.constrained()) {
      throw new IllegalArgumentException("zones and user limits are not supported");
    }
    Run run = workload.roundTrips() == 0 ? warmBurst(workload) : warmRoundTrips(workload);
    return new Result(
        run.grants(),
        (run.end().wallNs() - run.start().wallNs()) / 1e9,
        (run.end().cpuNs() - run.start().cpuNs()) / 1e9,
        Reading.peakMib(),
        "hadoop " + YarnVersionInfo.getVersion() + ", java " + System.getProperty("java.version"));
  }

  private static Run warmBurst(Workload workload) throws Exception {
    for (int n = warmUps(workload.apps().stream().mapToInt(Workload.App::asks).sum()); n > 0; n--) {
      burstOnNewCluster(workload);
    }
    return burstOnNewCluster(workload);
  }

  private static Run burstOnNewCluster(Workload workload) throws Exception {
    try (Cluster cluster = new Cluster(workload)) {
      System.gc();
      return Run.burst(cluster);
    }
  }

  private static Run warmRoundTrips(Workload workload) throws Exception {
    try (Cluster cluster = new Cluster(workload)) {
      Run.burst(cluster);
      Run.roundTrips(cluster, workload.roundTrips() * warmUps(workload.roundTrips()));
      System.gc();
      return Run.roundTrips(cluster, workload.roundTrips());
    }
  }

  /** A workload of under a thousand grants is a smoke test, and gets one. */
  private static int warmUps(int grantsEach) {
    return grantsEach < 1_000 ? 1 : Math.max(1, Math.min(MOST_WARM_UPS, WARM_UP_GRANTS / grantsEach));
  }
}
