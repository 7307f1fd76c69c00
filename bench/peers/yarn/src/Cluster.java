import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterRequest;
import org.apache.hadoop.yarn.api.protocolrecords.SubmitApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttempt;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptState;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;
import org.apache.hadoop.yarn.util.Records;

/** A running ResourceManager that holds a workload's nodes, queues and applications. */
final class Cluster implements AutoCloseable {
  private static final long SET_UP_TIMEOUT_NS = 60_000_000_000L;
  private static final long POLL_MS = 10;

  final List<Master> masters = new ArrayList<>();
  private final List<NodeUpdateSchedulerEvent> heartbeats = new ArrayList<>();
  private int nextNode;
  private final boolean asynchronous;
  private final ResourceManager rm =
      new ResourceManager() {
        @Override
        protected void startWepApp() {}
      };

  Cluster(Workload workload) throws Exception {
    // Metrics are global to the process, and each run brings a new ResourceManager.
    DefaultMetricsSystem.setMiniClusterMode(true);
    QueueMetrics.clearQueueMetrics();
    rm.init(Settings.of(workload));
    rm.start();
    asynchronous = rm.getConfig().getBoolean(Settings.ASYNCHRONOUS, false);
    for (Workload.Node node : workload.nodes()) {
      addNode(node);
    }
    await("the nodes", () -> rm.getResourceScheduler().getNumClusterNodes() == heartbeats.size());
    List<ApplicationId> ids = new ArrayList<>();
    for (Workload.App app : workload.apps()) {
      ids.add(submit(app, ids.size() + 1));
    }
    for (Workload.App app : workload.apps()) {
      masters.add(new Master(rm.getResourceScheduler(), register(ids.get(masters.size())), app));
    }
  }

  /** Lets the scheduler work: waits for its own thread, or else offers it every node once. */
  void sweep() throws InterruptedException {
    if (asynchronous) {
      Thread.sleep(POLL_MS);
    } else {
      heartbeats.forEach(rm.getResourceScheduler()::handle);
    }
  }

  /** Offers the next node in rotation, unless the scheduler's own thread does that. */
  void offerNode() {
    if (!asynchronous) {
      rm.getResourceScheduler().handle(heartbeats.get(nextNode));
      nextNode = (nextNode + 1) % heartbeats.size();
    }
  }

  @Override
  public void close() {
    rm.stop();
  }

  /** Host names are loopback literals, since YARN resolves them for racks and tokens. Nothing connects to them. */
  private void addNode(Workload.Node node) throws Exception {
    int n = heartbeats.size() + 1;
    NodeId id = NodeId.newInstance("127." + (n >> 16) + "." + (n >> 8 & 255) + "." + (n & 255), 1);
    var request = Records.newRecord(RegisterNodeManagerRequest.class);
    request.setNodeId(id);
    request.setResource(node.size());
    rm.getResourceTrackerService().registerNodeManager(request);
    heartbeats.add(new NodeUpdateSchedulerEvent(rm.getRMContext().getRMNodes().get(id)));
  }

  /** The application master is unmanaged, so that it takes no container. */
  private ApplicationId submit(Workload.App app, int number) throws Exception {
    var context = Records.newRecord(ApplicationSubmissionContext.class);
    context.setApplicationId(ApplicationId.newInstance(ResourceManager.getClusterTimeStamp(), number));
    context.setQueue(app.queue());
    context.setUnmanagedAM(true);
    context.setAMContainerSpec(Records.newRecord(ContainerLaunchContext.class));
    var request = SubmitApplicationRequest.newInstance(context);
    as(UserGroupInformation.createRemoteUser(app.user()), () -> rm.getClientRMService().submitApplication(request));
    return context.getApplicationId();
  }

  private ApplicationAttemptId register(ApplicationId id) throws Exception {
    var app = rm.getRMContext().getRMApps().get(id);
    await(id + " to launch", () -> isIn(app.getCurrentAppAttempt(), RMAppAttemptState.LAUNCHED));
    RMAppAttempt attempt = app.getCurrentAppAttempt();
    var master = UserGroupInformation.createRemoteUser(attempt.getAppAttemptId().toString());
    master.addTokenIdentifier(attempt.getAMRMToken().decodeIdentifier());
    var request = RegisterApplicationMasterRequest.newInstance("127.0.0.1", 0, "");
    as(master, () -> rm.getApplicationMasterService().registerApplicationMaster(request));
    await(id + " to run", () -> isIn(attempt, RMAppAttemptState.RUNNING));
    return attempt.getAppAttemptId();
  }

  private static boolean isIn(RMAppAttempt attempt, RMAppAttemptState state) {
    return attempt != null && attempt.getAppAttemptState() == state;
  }

  private static void as(UserGroupInformation user, PrivilegedExceptionAction<?> action) throws Exception {
    user.doAs(action);
  }

  private static void await(String what, BooleanSupplier done) throws InterruptedException {
    long start = System.nanoTime();
    while (!done.getAsBoolean()) {
      if (System.nanoTime() - start > SET_UP_TIMEOUT_NS) {
        throw new IllegalStateException("gave up waiting for " + what);
      }
      Thread.sleep(1);
    }
  }
}
