// What `sslmode` and its companions mean to psql, as options for Node's TLS.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { messageOf } from '../../model/errors.js';
import { type Host, oneOf, type Parameters, unusable } from './url.js';

const modes = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify'] as const;
/** By the value of `ssl`, of which psql knows `true` and node-postgres the rest. */
const shorthands: Parameters = {
  true: 'require',
  1: 'verify-full',
  0: 'disable',
  false: 'disable',
  'no-verify': 'no-verify',
};

export interface TlsPolicy {
  /** What to try at a host, in order. False is a connection without TLS. */
  attempts(host: Host): (ConnectionOptions | false)[];
  /** The URL asks for TLS in words that node-postgres takes for `verify-full`, so anything less is worth a warning. */
  expectsProof: boolean;
}

function read(name: string, file: string | undefined): Buffer | undefined {
  try {
    return file === undefined ? undefined : fs.readFileSync(file);
  } catch (error) {
    throw unusable(`${name} cannot be read: ${messageOf(error)}.`);
  }
}

export function tlsPolicy(parameters: Parameters, warn: (message: string) => void): TlsPolicy {
  const given = (name: string): string | undefined =>
    parameters[name] ?? (process.env[`PG${name.toUpperCase()}`] || undefined);
  const { sslmode, ssl, sslrootcert, sslcert, sslkey, sslpassword, sslnegotiation } = parameters;
  const root = given('sslrootcert');
  const system = root === 'system';
  const asked =
    sslmode ??
    ((sslrootcert ?? sslcert ?? sslkey) || system || sslnegotiation === 'direct'
      ? 'verify-full'
      : undefined) ??
    (ssl && shorthands[oneOf('ssl', ssl, Object.keys(shorthands))]) ??
    given('sslmode');
  const mode = oneOf('sslmode', asked ?? 'prefer', modes);
  if (mode === 'disable') return { attempts: () => [false], expectsProof: false };

  const usual = (name: string): string | undefined =>
    [path.join(os.homedir(), '.postgresql', name)].find((file) => fs.existsSync(file));
  const ca = system ? undefined : read('sslrootcert', root ?? usual('root.crt'));
  if (ca && !ca.includes('-----BEGIN ')) throw unusable('sslrootcert holds no certificate in PEM form.');
  const cert = read('sslcert', given('sslcert') ?? usual('postgresql.crt'));
  const key = read('sslkey', given('sslkey') ?? (cert && usual('postgresql.key')));
  // Anyone can get a certificate from a public authority, so with those only the name proves anything.
  const checksName = mode === 'verify-full' || system || (mode === 'verify-ca' && !ca);
  const rejectUnauthorized = checksName || (ca !== undefined && mode !== 'no-verify');
  // `allow` too tries TLS first: it reaches the same servers as in psql, and encrypts where it can.
  const optional = (mode === 'allow' || mode === 'prefer') && !system;
  const expectsProof = asked !== undefined && mode !== 'no-verify';

  const attempts = ({ host, hostaddr }: Host): (ConnectionOptions | false)[] => {
    if (host.startsWith('/') && !hostaddr) return [false];
    const options: ConnectionOptions = {
      ...{ ca, cert, key, passphrase: sslpassword, rejectUnauthorized },
      checkServerIdentity(_, certificate) {
        const mismatch = checkServerIdentity(host, certificate);
        if (checksName) return mismatch;
        if (mismatch && expectsProof)
          warn(`The store's certificate is not for ${host}. Only sslmode=verify-full refuses that.`);
        return undefined;
      },
    };
    return optional ? [options, false] : [options];
  };
  return { attempts, expectsProof };
}
