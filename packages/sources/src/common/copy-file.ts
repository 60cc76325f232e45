import { MiB } from "@millrace/core";
import { type ObjectInfo, type ObjectStore, streamRange, withReader, writeObject } from "@millrace/storage";

export const copyFile = (store: ObjectStore, file: ObjectInfo, uri: string): Promise<ObjectInfo> =>
  writeObject(store, uri, (writer) =>
    withReader(store, file, (reader) =>
      streamRange(reader, 0, file.size, new Uint8Array(MiB), (piece) => writer.write([piece])),
    ),
  );
