package tallystick;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.crypto.Cipher;
import javax.crypto.EncryptedPrivateKeyInfo;
import javax.crypto.SecretKey;
import javax.crypto.SecretKeyFactory;
import javax.crypto.spec.PBEKeySpec;

/** Turns the TALLYSTICK_KAFKA_ variables into a Kafka client's settings. */
final class KafkaSecurity {
  private static final String START = "TALLYSTICK_KAFKA_";
  private static final Pattern ENCRYPTED_KEY = Pattern.compile("BEGIN ENCRYPTED PRIVATE KEY-----([^-]+)");

  private final Map<String, String> settings;
  private final Map<String, Object> config = new HashMap<>();

  KafkaSecurity(Map<String, String> settings) {
    this.settings = settings;
  }

  Map<String, Object> config() throws IOException {
    boolean signsIn = has("SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD", "SASL_PASSWORD_FILE");
    boolean encrypts = has("SSL_CAFILE", "SSL_CERTFILE", "SSL_KEYFILE", "SSL_KEY_PASSWORD");
    // A password travels in the clear only when someone asks for that by name.
    String implied = signsIn ? "SASL_SSL" : encrypts ? "SSL" : "PLAINTEXT";
    String protocol = choice("SECURITY_PROTOCOL", implied, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL");
    if (signsIn && !protocol.startsWith("SASL") || encrypts && !protocol.endsWith("SSL")) {
      throw new IOException(START + "SECURITY_PROTOCOL=" + protocol + " would ignore a SASL or SSL setting");
    }
    config.put("security.protocol", protocol);
    if (protocol.startsWith("SASL")) {
      sasl();
    }
    tls();
    return config;
  }

  private void sasl() throws IOException {
    String password = get("SASL_PASSWORD");
    if (has("SASL_PASSWORD_FILE")) {
      if (!password.isEmpty()) {
        throw new IOException("set " + START + "SASL_PASSWORD or _SASL_PASSWORD_FILE, not both");
      }
      password = read("SASL_PASSWORD_FILE").replaceAll("^\uFEFF|[\r\n]+$", "");
    }
    if (!has("SASL_USERNAME") || password.isEmpty()) {
      throw new IOException("SASL needs " + START + "SASL_USERNAME and _SASL_PASSWORD (or _SASL_PASSWORD_FILE)");
    }
    String mechanism = choice("SASL_MECHANISM", "PLAIN", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512");
    String module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
    config.put("sasl.mechanism", mechanism);
    config.put("sasl.jaas.config", "org.apache.kafka.common.security.%s required username=%s password=%s;"
        .formatted(module, quoted(get("SASL_USERNAME")), quoted(password)));
  }

  private void tls() throws IOException {
    if (has("SSL_CAFILE")) {
      config.put("ssl.truststore.type", "PEM");
      config.put("ssl.truststore.certificates", read("SSL_CAFILE"));
    }
    if (has("SSL_CERTFILE", "SSL_KEYFILE")) {
      config.put("ssl.keystore.type", "PEM");
      config.put("ssl.keystore.certificate.chain", read("SSL_CERTFILE"));
      config.put("ssl.keystore.key", decrypted(read(has("SSL_KEYFILE") ? "SSL_KEYFILE" : "SSL_CERTFILE")));
    }
  }

  /** Opens the key here, so that a wrong password or a cipher that Java lacks is named at once, and not retried. */
  private String decrypted(String file) throws IOException {
    Matcher block = ENCRYPTED_KEY.matcher(file);
    if (!block.find()) {
      return file;
    }
    try {
      EncryptedPrivateKeyInfo key = new EncryptedPrivateKeyInfo(Base64.getMimeDecoder().decode(block.group(1)));
      String scheme = key.getAlgName().equals("PBES2") ? key.getAlgParameters().toString() : key.getAlgName();
      PBEKeySpec password = new PBEKeySpec(get("SSL_KEY_PASSWORD").toCharArray());
      Cipher cipher = Cipher.getInstance(scheme);
      SecretKey secret = SecretKeyFactory.getInstance(scheme).generateSecret(password);
      cipher.init(Cipher.DECRYPT_MODE, secret, key.getAlgParameters());
      String content = Base64.getEncoder().encodeToString(key.getKeySpec(cipher).getEncoded());
      return "-----BEGIN PRIVATE KEY-----\n" + content + "\n-----END PRIVATE KEY-----\n";
    } catch (GeneralSecurityException | IOException cause) {
      throw new IOException("the key cannot be opened. Check " + START + "SSL_KEY_PASSWORD, and that the key is "
          + "encrypted with AES, as openssl pkcs8 -topk8 does: " + cause, cause);
    }
  }

  private String get(String name) {
    return settings.getOrDefault(START + name, "");
  }

  private boolean has(String... names) {
    return Stream.of(names).anyMatch(name -> !get(name).isEmpty());
  }

  private String choice(String name, String fallback, String... choices) throws IOException {
    String value = Transport.setting(settings, START + name, fallback).toUpperCase(Locale.ROOT);
    if (!List.of(choices).contains(value)) {
      throw new IOException(START + name + " is one of " + String.join(", ", choices));
    }
    return value;
  }

  private String read(String name) throws IOException {
    try {
      return Files.readString(Path.of(get(name)));
    } catch (IOException cause) {
      throw new IOException(START + name + " cannot be read: " + cause, cause);
    }
  }

  private static String quoted(String text) {
    return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n").replace("\r", "\\r") + '"';
  }
}
