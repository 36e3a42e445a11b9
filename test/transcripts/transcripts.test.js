// The protocol, one story to a text file. In those files:
//
//   $ command          what an operator, or a fault, does
//     a > b: message   a message, as it arrives
//         [chart] x    a statechart enters the state x
//   = answer           what the command's caller is told
//
// After a change that is meant, run `npx vitest run test/transcripts --update` and review the diff.
import { expect, test } from 'vitest';
import { scriptedBundle } from '../../src/testing/index.ts';
import { transcribe } from './transcript.js';

const version = (number, more) => scriptedBundle({ version: number, ...more });

/** Begins a transcript when the named targets run generation 1. */
async function running(title, names, options) {
  const story = await transcribe(`${title}\n# Before: generation 1 runs on ${names.join(' and ')}.`, options);
  const targets = [];
  for (const name of names) targets.push(await story.fleet.join(name));
  await story.fleet.push(version(1));
  await story.fleet.advance(0);
  story.begin();
  const status = () =>
    story.command('status', () => {
      const { state, generation } = story.fleet.registry.status();
      const serving = targets.map((target) => `${target.name} runs ${target.generation}`);
      return [`${state} at generation ${generation}`, ...serving].join(', ');
    });
  return { ...story, targets, status };
}

test('a push is prepared everywhere, committed, and only then swapped', async () => {
  const { fleet, explain, command, status, text } = await running('A push', ['web-1', 'web-2']);
  explain(`Each target loads the new code while the old code serves. The write to the store is the commit:
    nothing swaps before it, and nothing undoes it.`);
  await command('push', () => fleet.push(version(2)));
  await status();
  explain('A target that joins later catches up by the same messages, with no new commit.');
  await command('start web-3', () => fleet.join('web-3'));
  await expect(text()).toMatchFileSnapshot('push.txt');
});

test('one refusal discards a push everywhere', async () => {
  const { fleet, explain, command, status, text } = await running('A refusal', ['web-1', 'web-2']);
  explain('web-2 cannot load the new code. Nothing is committed, and web-1 drops what it has prepared.');
  await command('make web-2 fail to prepare', () =>
    fleet.faults.inject({ at: 'engine.prepare', on: 'web-2', fault: 'fail' }),
  );
  await command('push', () => fleet.push(version(2)));
  await status();
  explain('The number of a refused generation is never given again.');
  await command('push', () => fleet.push(version(3)));
  await expect(text()).toMatchFileSnapshot('refusal.txt');
});

test('a barrier commits only when no old operation runs', async () => {
  const story = await running('A barrier', ['web-1', 'web-2']);
  const { fleet, explain, command, status, text } = story;
  explain(`Old and new code must never run at once. So each target holds new operations, and answers "held"
    when its running ones have ended. The commit waits for all of them, and each resumes as it swaps.`);
  await command('begin an operation of 300 ms on web-2', () => story.targets[1].operate(300));
  let pushing;
  await command('push --barrier, and wait 299 ms', () => {
    pushing = fleet.registry.push(version(2), { barrier: true });
    return fleet.advance(299);
  });
  explain('The operation on web-2 ends.');
  await command('wait for the push', () => fleet.until(pushing));
  await status();
  await expect(text()).toMatchFileSnapshot('barrier.txt');
});

test('a target with no receipt is in doubt until it reports its generation', async () => {
  const { fleet, explain, command, status, text } = await running('A doubt', ['web-1', 'web-2']);
  explain(`The connection to web-2 breaks after the commit. The push stands, but the orchestrator cannot
    know whether web-2 has swapped, and does not guess.`);
  await command('cut the connection to web-2 as "swap" is sent', () =>
    fleet.faults.inject({ at: 'swap', on: 'web-2', fault: 'cut' }),
  );
  await command('push', () => fleet.push(version(2)));
  await status();
  explain('web-2 reconnects. Its "hello" names the generation that it runs, which ends the doubt.');
  await command('wait for web-2', () => fleet.until(() => fleet.targets[1].generation === 2));
  await status();
  await expect(text()).toMatchFileSnapshot('doubt.txt');
});

test('a standby finishes a push that its leader committed before it crashed', async () => {
  const story = await running('A failover', ['web-1'], { orchestrators: 2 });
  const { fleet, explain, command, status, text } = story;
  const { leader } = fleet;
  explain('The leader crashes after the commit, before any target hears of it.');
  await command('crash the leader as "swap" is sent', () =>
    fleet.faults.inject({ at: 'swap', fault: () => (leader.crash(), 'drop') }),
  );
  await command('push --key deploy-2', () => fleet.push(version(2), { key: 'deploy-2' }));
  explain(`web-1 serves generation 1 and redials (not shown). The standby takes over when the leader's lease
    runs out. It finds the commit in the store, and brings web-1 up to it.`);
  await command('wait for a leader', () =>
    story.without(/\[agent web-1\]|[:>] web-1|web-1 >/, () => fleet.until(() => fleet.leader)),
  );
  const redials = /\[agent web-1\] link\.(?!online)[\w.]+$/;
  await command('wait for web-1', () =>
    story.without(redials, () => fleet.until(() => story.targets[0].generation === 2)),
  );
  explain('The same key asks what became of the push. It commits nothing new.');
  await command('push --key deploy-2', () => fleet.push(version(2), { key: 'deploy-2' }));
  await status();
  await expect(text()).toMatchFileSnapshot('failover.txt');
});

test('a canary tries the candidate on real operations before the commit', async () => {
  const story = await running('A canary', ['web-1', 'web-2']);
  const { fleet, explain, command, status, text } = story;
  const canary = { steps: [10, 50], stepMs: 1000, slowMs: 100 };
  const share = () => fleet.registry.status().candidate?.canary?.share;
  /** Each target runs 2,000 operations, again and again, until `done`. */
  async function load(done) {
    while (!done()) {
      for (const { run } of story.targets) for (let n = 0; n < 2000; n++) run.serving.call(`user-${n}`);
      await fleet.advance(1000);
    }
  }
  let pushing;
  const push = (bundle) => {
    pushing = fleet.registry.push(bundle, { canary });
    pushing.catch(() => {});
  };
  explain(`A "trial" message is a signed permit, and "tried" is a target's report of both sides.
    The first permits have a share of 0: they measure the active code, and find a target with traffic.`);
  await command('push --canary 10,50', () => push(version(2)));
  explain('The first step runs on one target. Later steps run on all.');
  await command('run operations until the share is 50', () => load(() => share() === 50));
  explain('The last step passes, and the push goes on as any other.');
  await command('run operations until the trial ends', () => load(() => !share()).then(() => pushing));
  await status();
  explain('This candidate always throws. Its target pauses its own share, and reports at once.');
  await command('push --canary 10,50', () => push(version(3, { fails: 'call' })));
  await command('run operations until the trial ends', () =>
    load(() => !fleet.registry.status().candidate).then(() => pushing),
  );
  await status();
  await expect(text()).toMatchFileSnapshot('canary.txt');
});
