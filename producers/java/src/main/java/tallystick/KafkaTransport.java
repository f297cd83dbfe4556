package tallystick;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.RecordTooLargeException;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The only class that needs kafka-clients. */
final class KafkaTransport implements Transport {
  private final String topic;
  private final Map<String, Object> config;
  private Producer<byte[], byte[]> producer;

  KafkaTransport(String brokers, Map<String, String> settings) throws IOException {
    int attemptMillis = (int) ATTEMPT_TIMEOUT.toMillis();
    topic = Transport.setting(settings, "TALLYSTICK_PREFIX", "tallystick") + ".events";
    config = new KafkaSecurity(settings).config();
    config.put("bootstrap.servers", brokers.replaceAll("(^|,)([\\w.-]+)(?=,|$)", "$1$2:9092"));
    config.put("acks", "all"); // With less, a leader's death loses what was acknowledged.
    config.put("enable.idempotence", true);
    config.put("max.request.size", 2 << 20); // The default is just under the largest event.
    config.put("compression.type", "gzip");
    config.put("linger.ms", 0);
    config.put("max.block.ms", attemptMillis);
    config.put("request.timeout.ms", attemptMillis);
    config.put("delivery.timeout.ms", attemptMillis);
    config.put("enable.metrics.push", false);
  }

  @Override
  public void send(String run, List<byte[]> events) throws IOException, InterruptedException {
    if (producer == null) {
      producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }
    try {
      produce(run.getBytes(StandardCharsets.UTF_8), events);
    } catch (ExecutionException | RuntimeException failed) {
      close(); // A client that kept its records could deliver them after the end.
      Throwable cause = failed.getCause() == null ? failed : failed.getCause();
      throw cause instanceof RecordTooLargeException ? new Refused(cause.getMessage()) : new IOException(cause);
    }
  }

  private void produce(byte[] key, List<byte[]> events) throws ExecutionException, InterruptedException {
    List<Future<?>> results = new ArrayList<>();
    for (byte[] event : events) {
      Future<?> result = producer.send(new ProducerRecord<>(topic, key, event));
      if (result.isDone()) {
        result.get(); // With no broker, each send would block for the whole timeout again.
      }
      results.add(result);
    }
    for (Future<?> result : results) {
      result.get();
    }
  }

  @Override
  public void close() {
    if (producer != null) {
      Producer<byte[], byte[]> closing = producer;
      producer = null;
      closing.close(Duration.ZERO);
    }
  }
}
