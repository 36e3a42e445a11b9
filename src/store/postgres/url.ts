// Reads a URL as psql does. The driver's own parser knows one host only, and gives `sslmode` other meanings.
import { unescape } from 'node:querystring';
import { invalidOption } from '../location.js';

export type Parameters = Partial<Record<string, string>>;

export interface Host {
  /** A name, an address or a Unix socket's directory. */
  host: string;
  /** The address to dial in place of looking `host` up. */
  hostaddr: string | undefined;
  port: number;
}

const advice =
  'Its form is postgres://user:password@host:5432/database, with any @ / ? # inside a part percent-encoded.';
const form = /^\w+:\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]*)(?:\/([^?#]*))?(?:\?([^#]*))?(?:#.*)?$/s;

/** Values are never repeated: in a mistyped URL, any of them may be a part of the password. */
export const unusable = (why: string): Error => invalidOption(`The store's URL cannot be used: ${why}`);

/** Every part of the URL, under the name that it has as a parameter. */
export function readUrl(url: string): Parameters {
  // Part of such a password would be taken for the host or the database, and be printed.
  if (/^\w+:\/\/[^/?#]*[/?#].*@/s.test(url)) throw invalidOption(`The store's URL is ambiguous. ${advice}`);
  const parts = form.exec(url.trim());
  if (!parts) throw unusable(`it is malformed. ${advice}`);
  const [, user, password, authority = '', dbname, query = ''] = parts;
  const hosts = authority.split(',').map((each) => {
    const found = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::([^:]*))?$/.exec(each);
    if (!found) throw unusable(`a host is malformed, or is an IPv6 address without brackets. ${advice}`);
    return { host: found[1] ?? found[2], port: found[3] };
  });
  const [host, port] = [hosts.map(({ host }) => host).join(), hosts.map(({ port }) => port).join()];
  const entries = Object.entries({ user, password, host, port, dbname });
  for (const pair of query.split('&')) {
    const [name = '', ...value] = pair.split('=');
    // Node's URLSearchParams writes the spaces of `options` as plus signs. Elsewhere psql's literal plus holds.
    entries.push([
      unescape(name),
      name === 'options' ? value.join('=').replaceAll('+', ' ') : value.join('='),
    ]);
  }
  return Object.fromEntries(entries.flatMap(([name, value]) => (value ? [[name, unescape(value)]] : [])));
}

export function hostsOf(parameters: Parameters): Host[] {
  const list = (name: string): string[] =>
    (parameters[name] ?? process.env[`PG${name.toUpperCase()}`])?.split(',') ?? [];
  const [names, addresses, ports] = [list('host'), list('hostaddr'), list('port')];
  const count = Math.max(names.length, addresses.length, 1);
  if (ports.length > 1 && ports.length !== count)
    throw unusable(`it has ${ports.length} ports for ${count} hosts.`);
  if (names.length > 0 && addresses.length > 0 && names.length !== addresses.length) {
    throw unusable('host and hostaddr are lists of different lengths.');
  }
  return Array.from({ length: count }, (_, at) => {
    const port = ports[ports.length > 1 ? at : 0] || '5432';
    if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65_535) {
      throw unusable(`a port is not a number from 1 to 65535. ${advice}`);
    }
    const hostaddr = addresses[at] || undefined;
    return { host: names[at] || hostaddr || 'localhost', hostaddr, port: Number(port) };
  });
}

export function oneOf<Value extends string>(name: string, value: string, known: readonly Value[]): Value {
  if (known.includes(value as Value)) return value as Value;
  throw unusable(`${name} must be one of ${known.join(', ')}.`);
}
