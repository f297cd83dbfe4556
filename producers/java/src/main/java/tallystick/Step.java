package tallystick;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** What a checkpoint says about itself. A new Step says that every row was kept. */
public final class Step {
  /** How a checkpoint relates to those before it. */
  public enum Expect { SAME, SUBSET, ANY }

  /** Where spans are cut: none may cross a multiple of it. */
  public static final long GRID = 1000;

  final Map<String, Object> fields = new HashMap<>();
  final Map<String, Object> rounding = new HashMap<>();
  private final Map<String, Object> renames = new HashMap<>();
  private final Map<String, Object> tolerance = new HashMap<>();

  /** Says that every row was kept, until told otherwise. */
  public Step() {}

  /** The frame that the checkpoint belongs to. Default: main. */
  public Step frame(String frame) {
    return with("frame", frame);
  }

  /** The ids or names that this follows. Default: the frame's previous checkpoint. */
  public Step after(String... checkpoints) {
    return with("after", checkpoints);
  }

  /** The checkpoints that, with this one, add up to those it follows. */
  public Step plus(String... checkpoints) {
    return with("plus", checkpoints);
  }

  /** SUBSET for a filter, ANY for a step that makes something new. */
  public Step expect(Expect expect) {
    return with("expect", expect == null ? null : expect.name().toLowerCase(Locale.ROOT));
  }

  /** The measures that an aggregate preserves. */
  public Step keeps(String... measures) {
    return with("keeps", measures);
  }

  /** Follows a measure, or a column of the groups, to its new name. */
  public Step renames(String oldMeasure, String newMeasure) {
    renames.put(oldMeasure, newMeasure);
    return with("renames", renames);
  }

  /** Allows a measure to differ by an amount, such as "0.01" or "0.1%". */
  public Step tolerance(String measure, String amount) {
    tolerance.put(measure, amount);
    return with("tolerance", tolerance);
  }

  /** Says how far rounding may have moved a float sum that was made elsewhere. */
  public Step rounding(String measure, String bound) {
    rounding.put(measure, bound);
    return this;
  }

  /** The figures are those of a dataset as it was read. */
  public Step reads(String dataset) {
    return with("reads", dataset);
  }

  /** The figures are a dataset's whole new content. */
  public Step writes(String dataset) {
    return with("writes", dataset);
  }

  /** The figures are those of rows added to a dataset. */
  public Step appends(String dataset) {
    return with("appends", dataset);
  }

  /** The figures are those of rows taken out of a dataset. */
  public Step deletes(String dataset) {
    return with("deletes", dataset);
  }

  /** The dataset's partition: text, or a map of keys and values. */
  public Step partition(Object partition) {
    return with("partition", partition);
  }

  /** The dataset's version. */
  public Step version(String version) {
    return with("version", version);
  }

  /** The figures are one of several parts, counted from 1. */
  public Step shard(int shard, int shards) {
    return with("shard", shard).with("shards", shards);
  }

  /** With reads or appends: the figures are of one lane of a stream, from an offset up to but not including another. */
  public Step span(String lane, long from, long to) {
    return with("span", Map.of("lane", lane == null ? "" : lane, "from", from, "to", to));
  }

  /** Facts about the checkpoint. */
  public Step info(Map<String, ?> info) {
    return with("info", info);
  }

  private Step with(String field, Object value) {
    fields.put(field, value);
    return this;
  }
}
