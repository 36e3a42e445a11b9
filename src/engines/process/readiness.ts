// When a new process is ready to take the place of the old one.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, type Phase } from '../../model/errors.js';
import type { AppProcess, Habits } from './app-process.js';
import type { ProcessSettings } from './options.js';

export interface Readiness {
  /** Undefined for an app's first run. */
  before: Habits | undefined;
  timeoutMs: number;
  signal: AbortSignal;
  phase: Phase;
}

const blocked = 'its event loop is blocked';
const pollMs = 4;
const checkEveryMs = 25;
/** How long an app is watched for further ports on its first run, or once it has opened a port that is new. */
const newPortsMs = 200;
/** How long to wait for what the last run did, before believing that the new code no longer does it. */
const habitMs = 5000;

/** What the last run had done, and this one has yet to do. A new port does not stand in for an old one, which may open later. */
function missing({ addresses, saysReady }: Habits, before: Habits | undefined): string | undefined {
  if (saysReady || !before) return undefined;
  const absent = before.addresses.filter((address) => !addresses.includes(address));
  if (absent.length > 0) return `listen on ${absent.join(', ')}`;
  return before.saysReady ? "call process.send('ready')" : undefined;
}

/** Resolves to a warning, if there is one. Rejects with the app's own error text, and leaves the stopping to its caller. */
export async function untilReady(
  app: AppProcess,
  { before, timeoutMs, signal, phase }: Readiness,
  { ready, readyAfterMs, minUptimeMs }: ProcessSettings,
): Promise<string | undefined> {
  const deadline = performance.now() + timeoutMs;
  const patienceMs = Math.min(habitMs, timeoutMs / 2);
  let awaited = '';
  let refusedCheck = false;

  async function goOn(): Promise<void> {
    signal.throwIfAborted();
    if (app.end !== undefined) {
      await app.ended;
      throw app.failure(`The app ${app.end} before it was ready.`, phase);
    }
    if (performance.now() < deadline) return;
    const summary = `The app was not ready within ${Math.round(timeoutMs)} ms: ${awaited}.`;
    throw app.failure(summary, phase, refusedCheck ? 'probe-failed' : 'timeout');
  }

  /** An app that is stuck answers nothing, so the time limit is watched meanwhile. */
  async function answerTo<T>(question: Promise<T>): Promise<T> {
    let answered = false;
    const settled = question.then(
      () => (answered = true),
      () => (answered = true),
    );
    do {
      await Promise.race([settled, sleep(checkEveryMs)]);
      await goOn();
    } while (!answered);
    return question;
  }

  // Time spent loading modules does not count as staying up.
  awaited = blocked;
  await answerTo(app.link.report());
  let steps = 0;
  let steppedAt = performance.now();
  for (; ; await sleep(pollMs)) {
    await goOn();
    const { habits } = app;
    const done = habits.addresses.length + Number(habits.saysReady);
    if (done !== steps) [steps, steppedAt] = [done, performance.now()];
    const quietMs = performance.now() - steppedAt;
    const lacking = missing(habits, before);
    if (habits.addresses.length === 0 && ready !== undefined) {
      awaited = `it opened no port on which to ask for ${ready}`;
    } else if (done === 0 && lacking) {
      // A server that hangs before it listens must not pass for a worker.
      awaited = `it did not ${lacking}, as the running version does. An app with no port can call process.send('ready')`;
    } else if (done === 0) {
      awaited = `it has not stayed up for ${readyAfterMs} ms (readyAfterMs)`;
      if (quietMs >= readyAfterMs) break;
    } else {
      awaited = `it has not stayed up for ${minUptimeMs} ms (minUptimeMs) since its last port opened`;
      const familiar = habits.addresses.every((address) => before?.addresses.includes(address));
      const watchMs = habits.saysReady ? 0 : Math.max(minUptimeMs, familiar ? 0 : newPortsMs);
      if (quietMs >= Math.max(watchMs, lacking ? patienceMs : 0)) break;
    }
  }

  awaited = blocked;
  await answerTo(app.link.report());
  const askedAt = performance.now();
  if (ready !== undefined) awaited = `it did not answer GET ${ready}`;
  while (ready !== undefined) {
    const answer = await answerTo(app.link.check(ready).catch((error: unknown) => messageOf(error)));
    if (typeof answer === 'number' && answer >= 200 && answer < 300) break;
    awaited = `GET ${ready} ${typeof answer === 'number' ? `was answered with ${answer}` : `failed (${answer})`}`;
    refusedCheck = true;
    // An app that is warming up answers 5xx. A 4xx that lasts means a wrong path, or one behind a login.
    if (typeof answer === 'number' && answer < 500 && performance.now() - askedAt >= patienceMs) {
      throw app.failure(`The app failed its ready check: ${awaited}.`, phase, 'probe-failed');
    }
    await sleep(checkEveryMs);
  }
  const lacking = missing(app.habits, before);
  return (
    lacking && `The app did not ${lacking}, as the version before it did. It was taken to be ready without.`
  );
}
