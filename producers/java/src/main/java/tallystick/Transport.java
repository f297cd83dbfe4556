package tallystick;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** Carries events to a ledger. One thread uses it. */
interface Transport extends AutoCloseable {
  Duration ATTEMPT_TIMEOUT = Duration.ofSeconds(10);

  /** Taken as a folder, each of these would swallow the events where nobody looks. */
  Pattern LOOKS_LIKE_URL = Pattern.compile("://|^(?i:https?|kafka)(:|//)|^([\\w.-]+|\\[.+\\]):\\d{2,5}/?$");

  /** A failure that sending again cannot mend. */
  final class Refused extends IOException {
    private static final long serialVersionUID = 1;

    Refused(String reason) {
      super(reason);
    }
  }

  /** Returns once every event is durable. */
  void send(String run, List<byte[]> events) throws IOException, InterruptedException;

  @Override
  default void close() {}

  /** No error repeats the URL, since it may hold a secret. */
  static Transport open(Map<String, String> settings, Warnings warn) throws IOException {
    String url = setting(settings, "TALLYSTICK_URL", "~/.tallystick");
    if (!LOOKS_LIKE_URL.matcher(url).find()) {
      return new FolderTransport(url, settings, warn);
    }
    String[] parts = url.split("://", 2);
    String scheme = parts[0].toLowerCase(Locale.ROOT);
    String rest = parts.length == 2 ? parts[1] : "";
    if (rest.matches("[^/]*@.*")) {
      throw new IOException(
          "the ledger's URL holds a user name or password; use TALLYSTICK_TOKEN or the SASL settings");
    } else if (scheme.equals("kafka") && !rest.isEmpty()) {
      return kafka(rest.replaceAll("kafka://|[ /]", ""), settings);
    } else if (scheme.matches("https?") && rest.matches("[^/\\s?#][^\\s?#]*")) {
      return new HttpTransport(url, setting(settings, "TALLYSTICK_TOKEN", null), warn);
    } else if (scheme.equals("file") && rest.startsWith("/")) {
      return new FolderTransport(URI.create(url.replace(" ", "%20")).getPath(), settings, warn);
    }
    throw new IOException("the ledger's URL is malformed; use a folder, http(s)://HOST:PORT or kafka://HOST:PORT");
  }

  private static Transport kafka(String brokers, Map<String, String> settings) throws IOException {
    try {
      return new KafkaTransport(brokers, settings);
    } catch (NoClassDefFoundError missing) {
      throw new IOException("a kafka:// URL needs org.apache.kafka:kafka-clients on the class path", missing);
    }
  }

  static String setting(Map<String, String> settings, String name, String fallback) {
    String value = settings.getOrDefault(name, "").strip();
    return value.isEmpty() ? fallback : value;
  }

  static byte[] jsonLines(List<byte[]> events) {
    ByteArrayOutputStream lines = new ByteArrayOutputStream();
    for (byte[] event : events) {
      lines.writeBytes(event);
      lines.write('\n');
    }
    return lines.toByteArray();
  }
}
