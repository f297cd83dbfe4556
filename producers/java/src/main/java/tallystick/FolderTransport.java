package tallystick;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.zip.CRC32;

/** Puts each batch into an embedded ledger's inbox, as a finished spool file. */
final class FolderTransport implements Transport {
  private static final Set<Path> ANNOUNCED = ConcurrentHashMap.newKeySet();

  private final Path inbox;

  FolderTransport(String name, Map<String, String> settings, Warnings warn) {
    // The commands find the default ledger through HOME, which user.home does not follow.
    String home = Transport.setting(settings, "HOME", System.getProperty("user.home"));
    Path folder = Path.of(name.matches("~(/.*)?") ? home + name.substring(1) : name).toAbsolutePath();
    if (ANNOUNCED.add(folder)) {
      warn.always("TALLYSTICK_URL names no server, so events go to the ledger in " + folder);
    }
    inbox = folder.resolve("inbox");
  }

  @Override
  public void send(String run, List<byte[]> events) throws IOException {
    long written = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    String name = String.format(Locale.ROOT, "%017d-%s", written, Run.randomName());
    Path unfinished = Files.createDirectories(inbox).resolve(name + ".new");
    try {
      write(unfinished, written, events);
      Files.move(unfinished, inbox.resolve(name + ".events"), StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(unfinished);
    }
  }

  private static void write(Path file, long written, List<byte[]> events) throws IOException {
    try (OutputStream out = Files.newOutputStream(file)) {
      out.write("tallystick-spool 1\n".getBytes(StandardCharsets.US_ASCII));
      for (byte[] event : events) {
        CRC32 checksum = new CRC32();
        checksum.update(event);
        out.write(String.format("%s %08x ", written, checksum.getValue()).getBytes(StandardCharsets.US_ASCII));
        out.write(event);
        out.write('\n');
      }
    }
  }
}
