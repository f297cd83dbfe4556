package tallystick;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.regex.Pattern;

/** Posts batches to a ledger's server. */
final class HttpTransport implements Transport {
  // It follows no redirect: that would turn the POST into a GET, and the events would vanish behind its 200.
  private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  // The reply's texts are only ever shown, so a JSON parser would be a dependency for nothing.
  private static final String TEXT = "((?:[^\"\\\\]++|\\\\.){1,200}+)";
  private static final Pattern REASON = Pattern.compile("\"reason\"\\s*:\\s*\"" + TEXT);
  private static final Pattern WARNING = Pattern.compile("\"index \\d+: " + TEXT);

  private final HttpRequest.Builder request;
  private final Warnings warn;

  HttpTransport(String server, String token, Warnings warn) throws IOException {
    this.warn = warn;
    request = HttpRequest.newBuilder(URI.create(server.replaceAll("/+$", "") + "/api/v1/events"));
    request.header("Content-Type", "application/x-ndjson").timeout(ATTEMPT_TIMEOUT);
    if (token != null) {
      if (!token.matches("[ -~]+")) { // The client's own complaint would print the token.
        throw new IOException("TALLYSTICK_TOKEN holds a character that a header cannot carry");
      }
      request.header("Authorization", "Bearer " + token);
    }
  }

  @Override
  public void send(String run, List<byte[]> events) throws IOException, InterruptedException {
    HttpResponse<String> response = post(Transport.jsonLines(events));
    String reply = response.body();
    int status = response.statusCode();
    boolean rejected = REASON.matcher(reply).find();
    REASON.matcher(reply).results().forEach(found -> warn.once("the ledger rejected an event: " + found.group(1)));
    WARNING.matcher(reply).results().forEach(found -> warn.once(found.group(1)));
    if (status == 413) {
      throw new Refused("HTTP 413; let a proxy pass requests of 2 MiB");
    } else if (status == 401 || status == 403) {
      throw new IOException("HTTP " + status + "; check TALLYSTICK_TOKEN");
    } else if (status != 202 && !(status == 400 && rejected)) {
      throw new IOException("HTTP " + status + ", where a ledger answers 202");
    }
  }

  /** The request's own timeout ends with the headers, so it would not catch a body that stalls. */
  private HttpResponse<String> post(byte[] body) throws IOException, InterruptedException {
    CompletableFuture<HttpResponse<String>> reply = CLIENT.sendAsync(
        request.POST(HttpRequest.BodyPublishers.ofByteArray(body)).build(), HttpResponse.BodyHandlers.ofString());
    try {
      return reply.get(ATTEMPT_TIMEOUT.toMillis(), TimeUnit.MILLISECONDS);
    } catch (ExecutionException failed) {
      throw new IOException(failed.getCause());
    } catch (TimeoutException late) {
      throw new IOException("no reply in " + ATTEMPT_TIMEOUT.toSeconds() + " s", late);
    } finally {
      reply.cancel(true);
    }
  }
}
