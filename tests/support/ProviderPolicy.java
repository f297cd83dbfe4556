import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** As on a managed service, a topic may not have a message limit of its own. */
public class ProviderPolicy implements CreateTopicPolicy {
  public void validate(RequestMetadata request) {
    if (request.configs().containsKey("max.message.bytes")) {
      throw new PolicyViolationException("max.message.bytes cannot be set");
    }
  }

  public void configure(Map<String, ?> configs) {}

  public void close() {}
}
