/** The part of TensorFlow's `event.proto` and `summary.proto` that is written, under the same field numbers. */
const SCHEMA = `
  syntax = "proto2";
  message Event {
    optional double wall_time = 1; optional int64 step = 2; optional string file_version = 3;
    optional Summary summary = 5; optional SessionLog session_log = 7;
  }
  message SessionLog { optional int32 status = 1; }
  message Summary { repeated Value value = 1; }
  message Value {
    optional string tag = 1; optional float simple_value = 2; optional Image image = 4; optional Histogram histo = 5;
    optional Tensor tensor = 8; optional Metadata metadata = 9;
  }
  message Image {
    optional int32 height = 1; optional int32 width = 2; optional int32 colorspace = 3;
    optional bytes encoded_image_string = 4;
  }
  message Histogram {
    optional double min = 1; optional double max = 2; optional double num = 3; optional double sum = 4;
    optional double sum_squares = 5; repeated double bucket_limit = 6 [packed = true];
    repeated double bucket = 7 [packed = true];
  }
  message Tensor { optional int32 dtype = 1; optional Shape tensor_shape = 2; repeated bytes string_val = 8; }
  message Shape { repeated Dim dim = 2; }
  message Dim { optional int64 size = 1; }
  message Metadata { optional PluginData plugin_data = 1; }
  message PluginData { optional string plugin_name = 1; }
`;

/** One tagged value of a summary. */
export type SummaryValue = { tag: string } & Record<string, unknown>;

export interface Event {
  wallTime: number;
  step: number;
  fileVersion?: string;
  sessionLog?: { status: number };
  summary?: { value: SummaryValue[] };
}

/** A record is its length (8 bytes), a checksum of that (4), the event, and a checksum of the event (4). */
export const HEADER_BYTES = 12;
export const FOOTER_BYTES = 4;

export interface EventCodec {
  encode(event: Event): Buffer;
  /** The length of the event after this header, or nothing when the header is damaged. */
  length(header: Buffer): number | undefined;
  /** The event in what follows a header, or nothing when it is damaged. */
  decode(body: Buffer): Event | undefined;
  /** Equal for two values exactly when they are written as the same bytes. */
  fingerprint(value: SummaryValue): string;
}

export async function loadEventCodec(): Promise<EventCodec> {
  const [{ default: protobuf }, { default: crc32c }] = await Promise.all([
    import("protobufjs"),
    import("crc-32/crc32c.js"),
  ]);
  const { root } = protobuf.parse(SCHEMA);
  const [eventType, valueType] = [root.lookupType("Event"), root.lookupType("Value")];

  function checksum(bytes: Uint8Array): number {
    const crc = crc32c.buf(bytes);
    return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
  }

  return {
    encode(event) {
      const data = eventType.encode(event).finish();
      const record = Buffer.allocUnsafe(HEADER_BYTES + data.length + FOOTER_BYTES);
      record.writeBigUInt64LE(BigInt(data.length));
      record.writeUInt32LE(checksum(record.subarray(0, 8)), 8);
      record.set(data, HEADER_BYTES);
      record.writeUInt32LE(checksum(data), HEADER_BYTES + data.length);
      return record;
    },
    length: (header) =>
      header.readUInt32LE(8) === checksum(header.subarray(0, 8)) ? Number(header.readBigUInt64LE()) : undefined,
    decode(body) {
      const data = body.subarray(0, -FOOTER_BYTES);
      if (body.readUInt32LE(data.length) !== checksum(data)) return undefined;
      const event = eventType.decode(data) as unknown as Event;
      event.step = Number(event.step);
      return event;
    },
    fingerprint: (value) => Buffer.from(valueType.encode(value).finish()).toString("latin1"),
  };
}
