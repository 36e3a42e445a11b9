// The ways to a database that its URL allows, and what a connection must be to count.
import type { TLSSocket } from 'node:tls';
import type pg from 'pg';
import type { Logger } from '../../model/logger.js';
import { tlsPolicy } from './tls.js';
import { hostsOf, oneOf, readUrl, unusable } from './url.js';

/** One host, with or without TLS. */
export interface Route {
  address: string;
  config: pg.ClientConfig;
  /** Rejects if a new connection is to the wrong kind of server. */
  check(client: pg.ClientBase): Promise<void>;
}

/** The driver takes these under the same names. */
const passedOn =
  `user password options application_name fallback_application_name statement_timeout lock_timeout
  idle_in_transaction_session_timeout query_timeout sslnegotiation`.split(/\s+/);
const understood =
  `host hostaddr port dbname ssl sslmode sslrootcert sslcert sslkey sslpassword uselibpqcompat
  connect_timeout target_session_attrs channel_binding`.split(/\s+/);

const kinds = {
  any: 'true',
  'read-write': "current_setting('transaction_read_only') = 'off'",
  'read-only': "current_setting('transaction_read_only') = 'on'",
  primary: 'not pg_is_in_recovery()',
  standby: 'pg_is_in_recovery()',
  'prefer-standby': 'pg_is_in_recovery()',
};
type Kind = keyof typeof kinds;

export function routesOf(url: string, timeoutMs: number, logger: Logger): Route[] {
  const parameters = readUrl(url);
  const warned = new Set<string>();
  const warn = (message: string): void => {
    if (!warned.has(message)) logger.warn({}, message);
    warned.add(message);
  };
  const { target_session_attrs = process.env.PGTARGETSESSIONATTRS || 'any', connect_timeout = '0' } =
    parameters;
  const wanted = oneOf('target_session_attrs', target_session_attrs, Object.keys(kinds) as Kind[]);
  if (!/^-?\d+$/.test(connect_timeout)) throw unusable('connect_timeout must be a whole number of seconds.');
  const binding = oneOf('channel_binding', parameters.channel_binding ?? 'disable', [
    'disable',
    'prefer',
    'require',
  ]);
  if (binding === 'require')
    warn('channel_binding=require is not enforced: it is used if the server offers it.');
  const ignored = Object.keys(parameters).filter(
    (name) => !passedOn.includes(name) && !understood.includes(name),
  );
  if (ignored.length > 0) {
    // After a password with a bare &, the next name is the rest of that password.
    const names = /[?&](ssl)?password=/.test(url) ? '' : `: ${ignored.join(', ')}`;
    warn(`The store's URL has parameters that rootswap ignores${names}.`);
  }
  const tls = tlsPolicy(parameters, warn);
  const shared = {
    fallback_application_name: 'rootswap',
    ...Object.fromEntries(Object.entries(parameters).filter(([name]) => passedOn.includes(name))),
    database: parameters.dbname,
    enableChannelBinding: binding !== 'disable',
    connectionTimeoutMillis: Math.min(
      timeoutMs,
      Number(connect_timeout) > 0 ? Number(connect_timeout) * 1000 : Infinity,
    ),
  };

  const routesFor = (kind: Kind): Route[] =>
    hostsOf(parameters).flatMap((each) => {
      const { host, hostaddr, port } = each;
      const address = `${host.includes(':') ? `[${host}]` : host}:${port}`;
      const check = async (client: pg.ClientBase): Promise<void> => {
        if (kind !== 'any' && !(await client.query(`select ${kinds[kind]} as fits`)).rows[0].fits) {
          throw new Error(`it is not what target_session_attrs=${kind} asks for`);
        }
        const { encrypted, authorized } = (client as pg.Client).connection.stream as TLSSocket;
        if (!tls.expectsProof || authorized || host.startsWith('/')) return;
        const lack = encrypted ? 'encrypted, but its certificate is not verified' : 'not encrypted';
        warn(`The connection to the store at ${address} is ${lack}. Use sslmode=verify-full to refuse that.`);
      };
      return tls
        .attempts(each)
        .map((ssl) => ({ address, check, config: { ...shared, host: hostaddr ?? host, port, ssl } }));
    });
  return wanted === 'prefer-standby' ? [...routesFor('standby'), ...routesFor('any')] : routesFor(wanted);
}
