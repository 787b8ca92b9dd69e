import { defaultPayloadConverter, type Payload, type PayloadCodec } from "@temporalio/common";
import proto from "@temporalio/proto";
import { getErrorMessage, PayloadDecodeError } from "../protocol/errors.js";
import { limits } from "../protocol/limits.js";
import { type BlobReference, BlobStore, type StorageCallOptions, StorageError } from "./blob-store.js";
import { Cipher, type EncryptionKey } from "./cipher.js";
import { type Storage, toStorage } from "./storage.js";

export interface CodecOptions {
  /** The first encrypts; all decrypt. */
  encryptionKeys?: EncryptionKey[];
  /**
   * Where large payloads go: a directory, your own store, or a module that exports one by default.
   * A directory in `dataDir` when embedded; `false` for none.
   */
  storage?: string | Storage | false;
}

const ENCRYPTED = "binary/perdure-aes-gcm-1";
const STORED = "text/perdure-blob-1";

const PayloadProto = proto.temporal.api.common.v1.Payload;
const decodeText = (bytes?: Uint8Array | null): string => Buffer.from(bytes ?? []).toString();

/** The blob that an encoded `payload` refers to, or `undefined` if its data is inline. */
export function getBlobReference({ metadata, data }: Payload): BlobReference | undefined {
  if (decodeText(metadata?.encoding) !== STORED) return undefined;
  return { key: decodeText(data), size: Number(decodeText(metadata?.size)) || undefined };
}

/** Encrypts payloads on their way to Temporal, and moves large ones to storage. */
export class Codec implements PayloadCodec {
  readonly cipher: Cipher;
  readonly blobs: BlobStore;
  readonly hasStorage: boolean;

  constructor({ encryptionKeys, storage }: CodecOptions) {
    this.cipher = new Cipher(encryptionKeys);
    this.blobs = new BlobStore(storage ? toStorage(storage) : undefined);
    this.hasStorage = Boolean(storage);
  }

  /** Rejects with a `StorageError` if a put fails for 3 seconds or times out. It can then be called again. */
  encode(payloads: Payload[]): Promise<Payload[]> {
    return Promise.all(payloads.map((payload) => this.encodePayload(payload)));
  }

  decode(payloads: Payload[]): Promise<Payload[]> {
    return Promise.all(payloads.map((payload) => this.decodePayload(payload)));
  }

  /** Decodes and deserializes a payload from a raw gRPC response. */
  async read<T>(payload?: Payload | null): Promise<T | undefined> {
    return payload ? defaultPayloadConverter.fromPayload<T>(await this.decodePayload(payload)) : undefined;
  }

  /** Whether `payload` was encoded under the current key, or without encryption if there is none. */
  async usesCurrentKey(payload: Payload): Promise<boolean> {
    const reference = getBlobReference(payload);
    const { metadata } = reference ? await this.blobs.get(reference) : payload;
    return (
      (decodeText(metadata?.encoding) === ENCRYPTED ? decodeText(metadata?.key) : undefined) === this.cipher.currentId
    );
  }

  requiresBlob(payload: Payload): boolean {
    return this.hasStorage && (payload.data?.length ?? 0) > limits.inlinePayload;
  }

  async encodePayload(payload: Payload, options?: StorageCallOptions): Promise<Payload> {
    // An empty payload is how Temporal is told to delete a memo. A reference is already encoded.
    if (!payload.data?.length || getBlobReference(payload)) return payload;
    const encrypted = this.encrypt(payload);
    if (!this.requiresBlob(payload)) return encrypted;
    const { key, size } = await this.blobs.put(this.cipher.hashContent(payload.data), encrypted, options);
    return { metadata: { encoding: Buffer.from(STORED), size: Buffer.from(String(size)) }, data: Buffer.from(key) };
  }

  /** Rejects with a `PayloadDecodeError`, whose `cause` is a `StorageError` if a get failed. */
  async decodePayload(payload: Payload, options?: StorageCallOptions): Promise<Payload> {
    const reference = getBlobReference(payload);
    const inline = reference
      ? await this.blobs.get(reference, options).catch((cause) => Promise.reject(createDecodeError(cause)))
      : payload;
    if (decodeText(inline.metadata?.encoding) !== ENCRYPTED) return inline;
    return PayloadProto.decode(this.cipher.decrypt(decodeText(inline.metadata?.key), inline.data ?? new Uint8Array()));
  }

  private encrypt(payload: Payload): Payload {
    const id = this.cipher.currentId;
    if (!id) return payload;
    const metadata = { encoding: Buffer.from(ENCRYPTED), key: Buffer.from(id) };
    return { metadata, data: this.cipher.encrypt(id, PayloadProto.encode(payload).finish()) };
  }
}

/** Apply it to an error before Temporal stores it, because a failure's message is not encrypted. */
export function redactStorageError<T>(error: T): T | StorageError | PayloadDecodeError {
  if (error instanceof StorageError) return error.toRedacted();
  const hasStorageCause = error instanceof PayloadDecodeError && error.cause instanceof StorageError;
  return hasStorageCause ? createDecodeError(redactStorageError(error.cause)) : error;
}

function createDecodeError(cause: unknown): PayloadDecodeError {
  const fix = "Check that the blob exists, and give every worker and client the same `storage`.";
  const error = new PayloadDecodeError(
    "unavailable",
    `A large payload cannot be read: ${getErrorMessage(cause)} ${fix}`,
  );
  return Object.defineProperty(error, "cause", { value: cause });
}
