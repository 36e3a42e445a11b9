import { createPrivateKey, createPublicKey, type KeyObject, sign, verify } from 'node:crypto';
import { type Statement, textOf } from './statements.js';

/** What precedes a seed in the PKCS #8 form of an Ed25519 key. */
const pkcs8Prefix = Buffer.from('302e020100300506032b657004220420', 'hex');

const bytesOf = (statement: Statement): Buffer => Buffer.from(textOf(statement));

/** An Ed25519 private key. Keys and signatures are written in base64url. */
export class Signer {
  readonly publicKey: string;
  readonly #key: KeyObject;

  constructor(seed: Uint8Array) {
    this.#key = createPrivateKey({ key: Buffer.concat([pkcs8Prefix, seed]), format: 'der', type: 'pkcs8' });
    this.publicKey = createPublicKey(this.#key).export({ format: 'jwk' }).x!;
  }

  sign(statement: Statement): string {
    return sign(null, bytesOf(statement), this.#key).toString('base64url');
  }

  /** Checks a peer that signs the way this key does. */
  verifierOf(publicKey: string): Verifier {
    return new Verifier(publicKey);
  }
}

export class Verifier {
  readonly publicKey: string;
  #key: KeyObject | undefined;

  constructor(publicKey: string) {
    this.publicKey = publicKey;
  }

  /** False for a malformed key or signature too. */
  verify(statement: Statement, signature: string): boolean {
    try {
      this.#key ??= createPublicKey({
        key: { kty: 'OKP', crv: 'Ed25519', x: this.publicKey },
        format: 'jwk',
      });
      return verify(null, bytesOf(statement), this.#key, Buffer.from(signature, 'base64url'));
    } catch {
      return false;
    }
  }
}
