import { hash } from 'node:crypto';
import { Signer, Verifier } from '../protocol/keys.js';
import type { Statement } from '../protocol/statements.js';
import { fingerprintOf, Token } from '../protocol/token.js';

const mark = (publicKey: string, statement: Statement): string =>
  hash('sha512', publicKey + JSON.stringify(statement), 'base64url');

class HashVerifier extends Verifier {
  override verify(statement: Statement, signature: string): boolean {
    return signature === mark(this.publicKey, statement);
  }
}

/** Binds a key to a statement as Ed25519 does, at a fiftieth of the cost and with no secrecy. */
class HashSigner extends Signer {
  override sign(statement: Statement): string {
    return mark(this.publicKey, statement);
  }

  override verifierOf(publicKey: string): Verifier {
    return new HashVerifier(publicKey);
  }
}

export const storeSigner: Signer = new HashSigner(Buffer.alloc(32, 1));
export const agentToken = new Token(
  fingerprintOf(storeSigner.publicKey),
  new HashSigner(Buffer.alloc(32, 2)),
);
