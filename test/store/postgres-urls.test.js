import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PostgresDatabase } from '../../src/store/postgres/database.ts';
import { certificates, skipTls } from '../access/certificates.js';
import { freePort } from '../cli/support.js';
import { folder } from '../support/folder.js';
import { cli, launch } from '../support/launch.js';
import { queryAt, skipPostgres, startPostgres } from '../support/postgres.js';

describe.skipIf(skipPostgres || skipTls)('a PostgreSQL URL', () => {
  let plain, secure;
  beforeAll(async () => void ([plain, secure] = await Promise.all([startPostgres(), startPostgres()])));
  afterAll(() => Promise.all([plain.close(), secure.close()]));

  const sql = "select inet_server_port() || ' ' || ssl as seen from pg_stat_ssl where pid = pg_backend_pid()";
  async function reach(url, warnings = []) {
    let database;
    try {
      database = new PostgresDatabase(url, {
        logger: { debug() {}, warn: (_, text) => warnings.push(text) },
      });
      return (await database.atOnce('read', sql))[0].seen;
    } catch (error) {
      expect(error.message).not.toContain('secret-');
      return error;
    } finally {
      await database?.close();
    }
  }

  test('reaches the server that psql reaches, as encrypted, or names the cause', async () => {
    const { ca, cert, key } = certificates();
    const dir = folder({ ca, other: certificates().ca });
    const [{ data_directory: data }] = await secure.query('show data_directory');
    const { uid, gid } = fs.statSync(data);
    for (const [name, text] of Object.entries({ 'server.crt': cert, 'server.key': key })) {
      fs.writeFileSync(path.join(data, name), text, { mode: 0o600 });
      fs.chownSync(path.join(data, name), uid, gid);
    }
    await secure.query(
      `alter role rootswap password '${plain.password}'; create role "a@b" login password 'secret-/+:%'`,
    );
    const admin = secure.url.replace(secure.password, plain.password);
    for (const change of ['ssl = on', 'default_transaction_read_only = on'])
      await queryAt(admin, `alter system set ${change}`);
    await queryAt(admin, 'select pg_reload_conf()');
    await expect.poll(() => reach(admin)).toBe(`${secure.port} true`);

    const [P, S, dead] = [plain.port, secure.port, await freePort()].map((port) => `127.0.0.1:${port}`);
    const [clear, tls] = [`${plain.port} false`, `${secure.port} true`];
    const named = `db.test:${secure.port}/postgres?hostaddr=127.0.0.1&sslrootcert=${dir}/ca`;
    const cases = [
      [`${P}/postgres`, clear],
      [`${S}/postgres`, tls],
      [`${S}/postgres?sslmode=disable`, `${secure.port} false`],
      [`${P}/postgres?sslmode=allow`, clear, /not encrypted/],
      [`${P}/postgres?sslmode=prefer`, clear, /not encrypted/],
      [`${S}/postgres?sslmode=prefer`, tls, /not verified/],
      [`${S}/postgres?sslmode=require`, tls, /not verified/],
      [`${P}/postgres?sslmode=require`, /does not support SSL/],
      [`${S}/postgres?sslmode=require&sslrootcert=${dir}/other`, /certificate/],
      [`${S}/postgres?sslmode=verify-ca`, /certificate/],
      [`${S}/postgres?sslmode=verify-full`, /certificate/],
      [`${S}/postgres?sslmode=verify-full&sslrootcert=${dir}/ca`, tls],
      [`${named}&sslmode=verify-ca`, tls, /not for db.test/],
      [`${named}&sslmode=verify-full`, /does not match/],
      [`${S}/postgres?sslmode=requir`, /sslmode must be one of/],
      [`${dead},${P}/postgres`, clear],
      [`${S},${P}/postgres`, tls],
      [`${S},${P}/postgres?target_session_attrs=read-write`, clear],
      [`${P},${S}/postgres?target_session_attrs=read-only`, tls],
      [`${P},${S}/postgres?target_session_attrs=prefer-standby`, clear],
      [`${dead},${P}/postgres?target_session_attrs=standby`, /ECONNREFUSED.*target_session_attrs=standby/],
      [`/?host=127.0.0.1,127.0.0.1&port=${secure.port},${plain.port}&dbname=p%6Fstgres`, tls],
      [`[::ffff:127.0.0.1]:${plain.port}/postgres`, clear],
      [`${encodeURIComponent(dir)}:1/postgres`, /ENOENT.*\.s\.PGSQL\.1/],
      [`a%40b:secret-%2F+%3A%25@${S}/postgres`, tls],
    ];
    for (const [rest, outcome, warning] of cases) {
      const url = `postgresql://${rest.includes('@') ? '' : `rootswap:${plain.password}@`}${rest}`;
      const warnings = [];
      const seen = await reach(url, warnings);
      if (typeof outcome === 'string') expect(seen, rest).toBe(outcome);
      else expect(seen.message, rest).toMatch(outcome);
      expect(warnings, rest).toEqual(warning ? [expect.stringMatching(warning)] : []);
      const psql = spawnSync('psql', ['-XAtwc', sql, url], { encoding: 'utf8' });
      if (!psql.error) expect(psql.stdout.trim(), rest).toBe(typeof outcome === 'string' ? outcome : '');
    }
  });

  test('cannot make a store in a database that is not in UTF-8', async () => {
    await plain.query("create database latin encoding 'LATIN1' template template0");
    const database = new PostgresDatabase(plain.url.replace(/postgres$/, 'latin'), {});
    await expect(database.prepare().finally(() => database.close())).rejects.toThrow(/UTF-8.*LATIN1/);
  });

  test("leaves serve's log as JSON, with its unknown parameters and the driver's warnings", async () => {
    const cwd = folder();
    fs.writeFileSync(path.join(cwd, 'pass'), `*:*:*:*:${plain.password}\n`, { mode: 0o600 });
    const store = `postgres://rootswap@127.0.0.1:${plain.port}/postgres?sslmode=prefer&pgbouncer=true`;
    const env = { PGPASSFILE: path.join(cwd, 'pass') };
    const run = launch([cli, 'serve', '--json', '--port', '0', '--store', store], { cwd, env });
    await run.printed(/"leads"/);
    const messages = run.lines.filter((line) => !run.out.includes(line)).map((line) => JSON.parse(line).msg);
    expect(messages.join('\n')).toMatch(/ignores: pgbouncer[^]*pgpass/);
  });
});
