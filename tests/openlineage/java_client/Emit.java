import io.openlineage.client.Clients;
import io.openlineage.client.OpenLineage;
import io.openlineage.client.OpenLineage.LifecycleStateChangeDatasetFacet.LifecycleStateChange;
import io.openlineage.client.OpenLineage.RunEvent.EventType;
import io.openlineage.client.OpenLineageClient;
import io.openlineage.client.utils.UUIDUtils;
import java.net.URI;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.List;
import java.util.UUID;

/** The story of test_stock_clients.py, told by the Java client, which finds its settings in OPENLINEAGE_CONFIG. */
public class Emit {
  static final OpenLineage OL = new OpenLineage(URI.create("https://example.com/tests"));

  public static void main(String[] arguments) throws Exception {
    String space = arguments[0];
    var overwrite = OL.newLifecycleStateChangeDatasetFacet(LifecycleStateChange.OVERWRITE, null);
    var written = OL.newOutputDatasetBuilder().namespace(space).name("objednávky")
        .facets(OL.newDatasetFacetsBuilder().lifecycleStateChange(overwrite).build())
        .outputFacets(OL.newOutputDatasetOutputFacetsBuilder()
            .outputStatistics(OL.newOutputStatisticsOutputDatasetFacetBuilder().rowCount(1000L).build()).build())
        .build();
    var counted = OL.newInputDatasetBuilder().namespace(space).name("objednávky")
        .inputFacets(OL.newInputDatasetInputFacetsBuilder()
            .dataQualityMetrics(OL.newDataQualityMetricsInputDatasetFacetBuilder().rowCount(990L).build()).build())
        .build();
    var owner = OL.newOwnershipDatasetFacet(List.of(OL.newOwnershipDatasetFacetOwners("finance", null)));
    try (OpenLineageClient client = Clients.newClient()) {
      run(client, job(space, "load"), List.of(), List.of(written));
      run(client, job(space, "audit"), List.of(counted), List.of());
      client.emit(OL.newJobEventBuilder().eventTime(now()).job(job(space, "report"))
          .inputs(List.of(OL.newInputDatasetBuilder().namespace(space).name("objednávky").build())).build());
      client.emit(OL.newDatasetEventBuilder().eventTime(now())
          .dataset(OL.newStaticDataset(space, "objednávky", OL.newDatasetFacetsBuilder().ownership(owner).build()))
          .build());
    }
  }

  static void run(OpenLineageClient client, OpenLineage.Job job, List<OpenLineage.InputDataset> inputs,
      List<OpenLineage.OutputDataset> outputs) {
    UUID id = UUIDUtils.generateNewUUID();
    var event = OL.newRunEventBuilder().run(OL.newRunBuilder().runId(id).build()).job(job);
    client.emit(event.eventType(EventType.START).eventTime(now()).build());
    client.emit(event.eventType(EventType.COMPLETE).eventTime(now()).inputs(inputs).outputs(outputs).build());
  }

  static OpenLineage.Job job(String space, String name) {
    return OL.newJobBuilder().namespace(space).name(name).build();
  }

  static ZonedDateTime now() {
    return ZonedDateTime.now(ZoneId.of("Europe/Prague"));
  }
}
