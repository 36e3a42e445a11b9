import { scriptedEngine } from '../../src/testing/index.ts';

/** Joins `rig.web`, whose `app.job` does nothing until the path lets it: `rig.job('checkpoint' | 'adopt' | 'return' | 'throw')`. */
export async function joinWorker(rig, { adopts } = {}) {
  let waiting;
  rig.calls = 0;
  rig.job = (what) => waiting?.(what);
  const adopt = (context) => context.adopt((rig.worker = rig.fleet.simulation.workers.start(5)).leader.pid);
  async function job(context) {
    rig.calls++;
    try {
      if (adopts) await adopt(context);
      for (let done = context.state ?? 0; ; done++) {
        const what = rig.finishing ? 'return' : await new Promise((resolve) => (waiting = resolve));
        if (what === 'throw') throw new Error('It broke.');
        if (what === 'return') return 'result';
        if (what === 'adopt') await adopt(context);
        else await context.checkpoint(done + 1);
      }
    } finally {
      rig.calls--;
    }
  }
  rig.web = await rig.fleet.join('web', { engine: () => scriptedEngine(() => ({ job })) });
  await rig.push();
}

/** An operator's command, whose refusal a path may well have asked for. */
export const command = (rig, verb, ...more) => void rig.registry[verb]('job', ...more).catch(() => {});

export const dispatch = (rig, name = 'job') =>
  void rig.registry.dispatch({ id: 'job', module: 'app', export: name }).catch(() => {});

export function finishJob(rig) {
  rig.finishing = true;
  rig.job('return');
}
