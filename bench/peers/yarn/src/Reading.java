import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;

/** The wall clock and the process's CPU clock at one moment. */
record Reading(long wallNs, long cpuNs) {
  private static final com.sun.management.OperatingSystemMXBean SYSTEM =
      ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);

  static Reading now() {
    return new Reading(System.nanoTime(), SYSTEM.getProcessCpuTime());
  }

  static double peakMib() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.split("VmHWM:\\s*")[1].split(" ")[0]) / 1024.0;
  }
}
