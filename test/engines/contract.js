// What every engine must do, first called step by step and then under a real orchestrator and agent.
import { describe, expect, onTestFinished, test } from 'vitest';
import { RootswapError } from '../../src/index.js';
import { sealArtifact } from '../../src/model/artifact.js';
import { sealManifest } from '../../src/model/manifest.js';
import { driverOf } from './driver.js';
import { fleet } from './fleet.js';

/**
 * `subject.engine()` makes an engine. `subject.bundle(modules)` builds `{ name: spec }` in its language: every
 * module exports `echo(x)`, `count()`, `own()`, `fail()` and `total()`. `own` gives `spec.value`, and `total`
 * adds the `own` of each of `spec.uses`. With `spec.broken` the module throws as it is created.
 * `subject.brokenLine` is the line on which it does, if the engine can tell. `subject.takesCalls` is false
 * for an engine that refuses `registry.call`.
 */
export function engineContract({ engine, bundle, brokenLine, takesCalls = true }) {
  const version = (value) => bundle({ rate: { value }, price: { value: 100, uses: ['rate'] } });
  const total = (root) => root.module('price').total();
  const broken = () => bundle({ rate: { value: 2, broken: true }, price: { value: 100, uses: ['rate'] } });
  const failure = (work) =>
    (async () => work())().then(
      () => expect.unreachable('it should fail'),
      (error) => error,
    );

  describe('step by step', () => {
    async function serving() {
      const driver = await driverOf(engine());
      onTestFinished(() => driver.engine.close?.());
      await driver.push(version(1));
      return driver;
    }

    test('a root is named by its request, and its modules are wired', async () => {
      const { active } = await serving();
      expect([active.generation, active.digest]).toEqual([1, (await version(1)).manifest.digest]);
      expect(await total(active)).toBe(101);
    });

    test('preparing and discarding leave the active root as it was', async () => {
      const { active, prepare, engine, push } = await serving();
      await active.module('rate').count();
      const candidate = await prepare(await version(2));
      expect(await total(active)).toBe(101);
      await engine.dispose(candidate, 'discarded');
      expect([await total(active), await active.module('rate').count()]).toEqual([101, 2]);
      expect(await total(await push(version(3)))).toBe(103);
    });

    test('a replaced root keeps its own wiring until it is disposed of', async () => {
      const driver = await serving();
      const pinned = await driver.swap(await driver.prepare(await version(2)));
      await driver.push(version(3));
      expect([await total(pinned), await total(driver.active)]).toEqual([101, 103]);
      await driver.engine.dispose(pinned, 'retired');
      expect(await total(driver.active)).toBe(103);
    });

    test('a changed module starts afresh, and a removed one is unknown', async () => {
      const { active, push } = await serving();
      await active.module('rate').count();
      const root = await push(bundle({ rate: { value: 2 } }));
      expect(await root.module('rate').count()).toBe(1);
      expect(await failure(() => root.module('price'))).toMatchObject({ code: 'unknown-module' });
    });

    test('modules may depend on each other in a circle', async () => {
      const { push } = await serving();
      const root = await push(
        bundle({ a: { value: 1, uses: ['b'] }, b: { value: 2, uses: ['a', 'c'] }, c: { value: 4 } }),
      );
      expect([await root.module('a').total(), await root.module('b').total()]).toEqual([3, 7]);
    });

    test('a module that throws as it is created is named, and harms nothing', async () => {
      const { active, push } = await serving();
      const error = await failure(() => push(broken()));
      expect(error).toBeInstanceOf(RootswapError);
      expect(error).toMatchObject({ code: 'evaluation-failed', phase: 'prepare' });
      expect(error.module).toMatch(/^rate/);
      expect(error.message).toContain('out of order');
      expect(error.location?.line).toBe(brokenLine);
      expect(await total(active)).toBe(101);
    });

    test('an original that does not exist is named', async () => {
      const { push } = await serving();
      const error = await failure(() => push(bundle({ rate: { value: 1, uses: ['nowhere'] } })));
      expect(error).toMatchObject({ code: 'link-failed', phase: 'prepare' });
      expect(error.message).toContain('nowhere');
    });

    test('a cancelled prepare does not disturb the next', async () => {
      const { prepare, push, engine } = await serving();
      const cancel = new AbortController();
      const cancelled = prepare(await version(2), { signal: cancel.signal }).then(
        (root) => engine.dispose(root, 'discarded'),
        () => {},
      );
      cancel.abort();
      const root = await push(version(3));
      await cancelled;
      expect(await total(root)).toBe(103);
    });
  });

  describe('under an orchestrator', () => {
    async function serving() {
      const { registry, join } = await fleet();
      const agent = await join('one', engine());
      await registry.push(await version(1));
      return { registry, join, agent };
    }

    test('pushes, catches a late target up, and rolls back', async () => {
      const { registry, join, agent } = await serving();
      expect(await registry.push(await version(2))).toMatchObject({ generation: 2, targets: ['one'] });
      const late = await join('two', engine());
      expect(await late.run(total)).toBe(102);
      await registry.rollback();
      await expect.poll(() => [agent.generation, late.generation]).toEqual([3, 3]);
      expect([await agent.run(total), await late.module('price').total()]).toEqual([101, 101]);
    });

    test('a refusal names the target, and the old generation serves', async () => {
      const { registry, agent } = await serving();
      const error = await failure(async () => registry.push(await broken()));
      expect(error).toMatchObject({ code: 'evaluation-failed', phase: 'prepare', target: 'one' });
      expect([agent.generation, await registry.call('price', 'total', [])]).toEqual([1, 101]);
    });

    test('an operation sees one generation from start to end', async () => {
      const { registry, agent } = await serving();
      const seen = await agent.run(async (root) => {
        const before = await total(root);
        for (const value of [2, 3]) await registry.push(await version(value));
        return [before, await total(root)];
      });
      expect([...seen, await agent.run(total)]).toEqual([101, 101, 103]);
    });

    test('swaps under a barrier', async () => {
      const { registry, agent } = await serving();
      await registry.push(await version(2), { barrier: true });
      expect(await agent.run(total)).toBe(102);
    });

    if (takesCalls) {
      test('registry.call carries plain values and failures', async () => {
        const { registry } = await serving();
        const value = { list: [0, -1234.5, true, null, {}], 'not a name': 'a "b"\\\r\n\tё😀', text: '' };
        expect(await registry.call('rate', 'echo', [value])).toEqual(value);
        const error = await failure(() => registry.call('rate', 'fail', []));
        expect(error).toMatchObject({
          code: 'call-failed',
          message: expect.stringContaining('no such luck'),
        });
        expect((await failure(() => registry.call('rate', 'absent', []))).code).toBe('unknown-export');
        expect((await failure(() => registry.call('absent', 'own', []))).code).toBe('unknown-module');
      });
    }

    test("another engine's bundle is refused, with both names", async () => {
      const { registry, agent } = await serving();
      const parts = { engine: 'cobol', name: 'rate', exports: [], dependencies: [], meta: null, code: 'x' };
      const { artifact, entry } = sealArtifact(parts);
      const foreign = {
        manifest: sealManifest('cobol', [entry]),
        artifacts: new Map([[artifact.digest, artifact]]),
      };
      const error = await failure(() => registry.push(foreign));
      expect(error.code).toBe('engine-mismatch');
      expect(error.message).toContain('cobol');
      expect(error.message).toContain((await version(1)).manifest.engine);
      expect(await agent.run(total)).toBe(101);
    });
  });
}
