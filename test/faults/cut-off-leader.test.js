import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connectClient, createOrchestrator } from '../../src/index.ts';
import { relayTo } from '../store/relay.js';
import { fleet, versioned } from '../support/fleet.js';
import { skipPostgres, startPostgres } from '../support/postgres.js';

describe.skipIf(skipPostgres)('a leader that has lost its database', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres.close());

  test.each(['hangs', 'refuses'])(
    'sends clients and subscriptions to the standby when it %s',
    async (how) => {
      const relay = await relayTo(postgres);
      await postgres.query(`create role ${how} login superuser password 'secret'`);
      const options = { schema: how, leaseMs: 2000, heartbeatMs: 200, storeTimeoutMs: 2000 };
      const old = await fleet({ ...options, store: relay.url.replace(/\/\/.*@/, `//${how}:secret@`) });
      const token = await old.orchestrator.createToken({ role: 'operator' });
      const standby = await createOrchestrator({ ...options, port: 0, store: postgres.url });
      onTestFinished(() => standby.close());
      const open = async () => {
        const client = await connectClient({ url: [old.url, standby.url], token });
        onTestFinished(() => client.close());
        return client.registry('shop');
      };
      const [operator, listener] = [await open(), await open()];
      for (const version of [1, 2]) await operator.push(await versioned(version), { minTargets: 0 });
      const heard = [];
      await listener.subscribe(({ type }) => heard.push(type));

      if (how === 'hangs') relay.stall = () => true;
      else {
        await postgres.query(`alter role ${how} nologin`);
        await postgres.query(
          `select pg_terminate_backend(pid) from pg_stat_activity where usename = '${how}'`,
        );
      }
      await expect.poll(() => standby.leads).toBe(true);
      await operator.rollback(1, { minTargets: 0 });
      expect(standby.registry('shop').status().generation).toBe(3);
      await expect.poll(() => heard).toContain('resumed');
    },
  );
});
