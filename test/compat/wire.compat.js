import { expect, test } from 'vitest';
import { folder } from '../support/folder.js';
import { compiledByTsc, described, logic } from './logic.js';
import { current, release } from './versions.js';

const pairs = [
  [release, current],
  [current, release],
].map(([client, server]) => ({ client, server }));

// The fleet has an agent of each version, so whichever CLI builds the code, both engines must run it.
test.each(pairs)(
  'the $client.name CLI and agent work with the $server.name orchestrator',
  async ({ client, server }) => {
    const { operator: env, agent } = await server.serve(folder({}));
    await Promise.all([release.startAgent(agent), current.startAgent(agent)]);
    const targets = ['current', 'release'];
    const run = (line) => client.run(line.split(' '), { env });
    const callEach = (name) =>
      Promise.all(targets.map((target) => run(`call app ${name} --target ${target}`)));
    const expectCommit = (result, generation) => {
      expect(result).toMatchObject({ outcome: 'committed', generation, inDoubt: [] });
      expect(result.targets.toSorted()).toEqual(targets);
    };

    expectCommit(await client.push(logic(1), ['--min-targets', '2'], { env }), 1);
    expect(await callEach('describe')).toEqual([described(1), described(1)]);

    const faulty = {
      ...logic(2),
      'logic/waited.mjs': "export const waited = 0;\nthrow new Error('No good.');",
    };
    const { error } = await client.push(faulty, [], { env, exits: 1 });
    expect(error).toMatchObject({ code: 'evaluation-failed', phase: 'prepare' });
    expect(error.message).toContain('No good.');

    expectCommit(await client.push(logic(3), ['--barrier'], { env }), 3);
    expect(await callEach('firstVersion')).toEqual([1, 1]);
    for (const order of await Promise.all(
      targets.map((target) => run(`order dispatch app count 3 --target ${target} --wait`)),
    )) {
      expect(order).toMatchObject({ state: 'done', checkpoints: 3, result: { counted: 3, version: 3 } });
    }

    expectCommit(await run('rollback'), 4);
    const [answers, status, history, feed] = await Promise.all([
      callEach('describe'),
      run('status'),
      run('history'),
      client.start(['attach'], { env }),
    ]);
    expect(answers).toEqual([described(1), described(1)]);
    expect(status).toMatchObject({ state: 'ready', generation: 4 });
    const serving = { state: 'ready', link: 'connected', generation: 4 };
    expect(status.targets).toMatchObject([serving, serving]);
    expect(history.map(({ generation, outcome }) => `${generation} ${outcome}`)).toEqual([
      '4 committed',
      '3 committed',
      '2 refused',
      '1 committed',
    ]);

    // The inspector's feed, and a command through it.
    expect(feed.first.type).toBe('rootswap.sync');
    feed.child.stdin.write('{"id":1,"command":"rollback","generation":3}\n');
    expectCommit(JSON.parse(await feed.printed(/^\{"type":"rootswap\.(?:result|error)".*/m)).result, 5);
    await feed.printed(/"type":"@xstate\.snapshot"/);
  },
);

test.each(pairs)('the $client.name CLI inspects a $server.name recording', async ({ client, server }) => {
  const { first } = await client.start(['inspect', await server.record(), '--json']);
  expect(first.title).toBe('seed 1');
  expect(first.events).toBeGreaterThan(10);
});

test("the release's agent runs what tsc compiled for the current build, and refuses a whole app", async () => {
  const { operator: env, agent } = await current.serve(folder({}));
  await release.startAgent(agent);
  await current.push(compiledByTsc, [], { env });
  const { error } = await current.push({ 'logic/main.js': '' }, ['--app', 'main.js'], { env, exits: 1 });
  expect(error.code).toBe('engine-mismatch');
  expect(await current.run(['call', 'app', 'describe'], { env })).toEqual([['run'], 4, 4]);
});
