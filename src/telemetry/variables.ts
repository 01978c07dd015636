/** The standard OpenTelemetry variables that the export reads. */
export const otelVariables: ReadonlyArray<string> = [
  ...["", "TRACES_", "METRICS_"].flatMap((signal) =>
    ["ENDPOINT", "HEADERS", "PROTOCOL", "TIMEOUT"].map((option) => `EXPORTER_OTLP_${signal}${option}`)
  ),
  "SDK_DISABLED",
  "SERVICE_NAME",
  "RESOURCE_ATTRIBUTES",
  "TRACES_SAMPLER",
  "TRACES_SAMPLER_ARG",
  "TRACES_EXPORTER",
  "BSP_SCHEDULE_DELAY",
  "BSP_EXPORT_TIMEOUT",
  "BSP_MAX_EXPORT_BATCH_SIZE",
  "METRICS_EXPORTER",
  "METRIC_EXPORT_INTERVAL",
  "METRIC_EXPORT_TIMEOUT"
].map((name) => `OTEL_${name}`)
