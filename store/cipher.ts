import { createCipheriv, createDecipheriv, createHash, createHmac, hkdfSync, randomBytes } from "node:crypto";
import { PayloadDecodeError, PerdureError } from "../protocol/errors.js";

export interface EncryptionKey {
  /** Stored unencrypted with each payload. */
  id: string;
  /** 32 bytes, in base64. */
  key: string;
}

const SALT_BYTES = 16;
const TAG_BYTES = 16;

/** AES-256-GCM. The first key encrypts, and every key decrypts. */
export class Cipher {
  private readonly keys = new Map<string, Buffer>();
  readonly currentId: string | undefined;

  constructor(keys: EncryptionKey[] = []) {
    for (const [index, { id, key }] of keys.entries()) {
      const bytes = Buffer.from(key ?? "", "base64");
      if (!id || bytes.length !== 32 || this.keys.has(id)) {
        const rule = "Each needs an id of its own and 32 bytes in base64, as from `openssl rand -base64 32`.";
        // The id is not quoted, because it is the secret if `id` and `key` were swapped.
        throw new PerdureError("invalid", `Encryption key number ${index + 1} is not usable. ${rule}`);
      }
      this.keys.set(id, bytes);
    }
    this.currentId = keys[0]?.id;
  }

  /** By key id. A fingerprint distinguishes keys, and reveals nothing about them. */
  get fingerprints(): Map<string, string> {
    const getFingerprint = (key: Buffer): string =>
      Buffer.from(hkdfSync("sha256", key, "", "perdure fingerprint", 16)).toString("hex");
    return new Map([...this.keys].map(([id, key]) => [id, getFingerprint(key)]));
  }

  encrypt(id: string, plaintext: Uint8Array): Buffer {
    const salt = randomBytes(SALT_BYTES);
    const cipher = createCipheriv("aes-256-gcm", ...this.deriveKeyAndIv(id, salt));
    return Buffer.concat([salt, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]);
  }

  decrypt(id: string, ciphertext: Uint8Array): Buffer {
    const decipher = createDecipheriv("aes-256-gcm", ...this.deriveKeyAndIv(id, ciphertext.subarray(0, SALT_BYTES)), {
      authTagLength: TAG_BYTES,
    });
    try {
      decipher.setAuthTag(ciphertext.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(ciphertext.subarray(SALT_BYTES, -TAG_BYTES)), decipher.final()]);
    } catch {
      throw new PayloadDecodeError(
        "invalid",
        `Encryption key "${id}" is not the one that this data was stored with. Check \`encryptionKeys\`.`,
      );
    }
  }

  /** A content hash. With encryption it is an HMAC, so that a guess at the content cannot be confirmed. */
  hashContent(bytes: Uint8Array): string {
    const hash = this.currentId
      ? createHmac("sha256", this.getKey(this.currentId)).update(this.currentId)
      : createHash("sha256");
    return hash.update(bytes).digest("hex");
  }

  /** A separate key for each payload avoids GCM's limit on messages per key. */
  private deriveKeyAndIv(id: string, salt: Uint8Array): [key: Buffer, iv: Buffer] {
    const material = Buffer.from(hkdfSync("sha256", this.getKey(id), salt, "perdure payload", 44));
    return [material.subarray(0, 32), material.subarray(32)];
  }

  private getKey(id: string): Buffer {
    const key = this.keys.get(id);
    if (key) return key;
    const fix = "Add it to `encryptionKeys` or PERDURE_ENCRYPTION_KEYS.";
    throw new PayloadDecodeError(
      "invalid",
      `This data is encrypted with key "${id}", which this process does not have. ${fix}`,
    );
  }
}
