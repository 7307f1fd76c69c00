import java.util.List;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.YarnScheduler;

/** An application master's calls. Each is an allocate, and returns the containers granted since the one before. */
record Master(YarnScheduler scheduler, ApplicationAttemptId attempt, Workload.App app) {
  private static final ContainerUpdates NO_UPDATES = new ContainerUpdates();

  List<Container> ask(int count) {
    var request = ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, app.shape(), count);
    request.setNodeLabelExpression("");
    return allocate(List.of(request), List.of());
  }

  List<Container> poll() {
    return allocate(List.of(), List.of());
  }

  void release(Container container) {
    allocate(List.of(), List.of(container.getId()));
  }

  private List<Container> allocate(List<ResourceRequest> asks, List<ContainerId> releases) {
    return scheduler.allocate(attempt, asks, null, releases, null, null, NO_UPDATES).getContainers();
  }
}
