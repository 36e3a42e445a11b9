import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { nodeEngine } from '../../src/engines/node/index.js';
import { folder } from '../support/folder.js';
import { failureOf, logic, start, versionOn } from './support.js';

/** The Node engine, with `onClose` run first when it is closed. */
function engineClosingWith(onClose) {
  const engine = nodeEngine({ base: folder() });
  const close = engine.close?.bind(engine);
  engine.close = async () => (await onClose(), close?.());
  return engine;
}

describe('orchestrator.close()', () => {
  test('is shared by its callers, and one that gives up does not cancel it', async () => {
    const dataDir = folder();
    const { orchestrator, shop } = await start({ dataDir });
    let finish;
    const slow = new Promise((resolve) => (finish = resolve));
    await shop.attach({ engine: engineClosingWith(() => slow) });
    const impatient = new AbortController();
    const givenUp = failureOf(orchestrator.close({ signal: impatient.signal }));
    const closing = orchestrator.close();
    expect(orchestrator.close()).toBe(closing);
    impatient.abort();
    expect((await givenUp).code).toBe('aborted');
    finish();
    await closing;
    expect(() => orchestrator.registry('shop')).toThrow('closed');
    expect((await failureOf(orchestrator.createToken({ role: 'agent' }))).code).toBe('closed');
    await start({ dataDir });
  });

  test('does all it can when a part fails, and retries that part', async () => {
    const dataDir = folder();
    const { orchestrator, shop } = await start({ dataDir });
    let attempts = 0;
    await shop.attach({
      engine: engineClosingWith(() => ++attempts === 1 && Promise.reject(new Error('busy'))),
    });
    const [first, second] = await Promise.all([
      failureOf(orchestrator.close()),
      failureOf(orchestrator.close()),
    ]);
    expect(first).toBe(second);
    expect(first).toMatchObject({ phase: 'close', message: 'busy' });
    await start({ dataDir });
    await orchestrator.close();
    await orchestrator.close();
    expect(attempts).toBe(2);
  });

  test('leaves targets serving, and tells a waiting client that its push did not happen', async () => {
    const { orchestrator, shop, client, target } = await start();
    const agent = await target();
    await shop.push(logic(1));
    const onProgress = ({ type }) => type === 'phase' && orchestrator.close();
    const push = (await client()).registry('shop').push(logic(2), { minTargets: 2, onProgress });
    expect((await failureOf(push)).code).toBe('closed');
    await orchestrator.close();
    expect(versionOn(agent)).toBe(1);
  });

  test('leaves nothing keeping the process alive', async () => {
    const script = `
      import net from 'node:net';
      import { once } from 'node:events';
      import { connectClient, createOrchestrator } from 'rootswap';
      const [dataDir, dir] = process.argv.slice(1);
      const long = { leaseMs: 3_600_000, waitTimeoutMs: 3_600_000 };
      const orchestrator = await createOrchestrator({ dataDir, port: 0, ...long });
      const shop = orchestrator.registry('shop');
      const agent = await shop.attach();
      await shop.watch(dir);
      await agent.ready;
      const token = await orchestrator.createToken({ role: 'operator', expiresInMs: 3_600_000 });
      const client = await connectClient({ url: orchestrator.url, token });
      await client.registry('blog').watch(dir, { onError() {} });
      await client.registry('shop').subscribe(() => {});
      await once(net.connect(new URL(orchestrator.url).port, '127.0.0.1').on('error', () => {}), 'connect');
      await orchestrator.close();
      await client.close();
      console.log('closed');`;
    const args = ['--input-type=module', '-e', script, folder(), logic(1)];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 60_000 });
    expect(stdout).toBe('closed\n');
  });
});
