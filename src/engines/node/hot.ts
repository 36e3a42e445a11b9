// `rootswap/hot` as a swapped module sees it. src/hot/index.ts documents it.
import type * as Hot from '../../hot/index.js';
import { disposerOf, effectsOf } from './effects.js';
import { callerIn } from './failures.js';
import { Foreign } from './foreign.js';
import { type Instance, running } from './instance.js';
import { maxDelayMs } from './options.js';
import { checkDeclaration } from './state.js';

function needFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw new TypeError(`${name}() takes a function.`);
}

export function hotModule(importer: Instance): Foreign {
  const owner = (): Instance => running.instance ?? importer;
  const hot: typeof Hot = {
    get signal() {
      return effectsOf(importer).signal;
    },
    state<T>(key: string, init: () => T, options?: unknown): T {
      return importer.surroundings.states.use(owner(), checkDeclaration(key, init, options)) as T;
    },
    onActivate(start) {
      needFunction(start, 'onActivate');
      effectsOf(owner()).onActivate(start);
    },
    onDispose(cleanup) {
      if (typeof cleanup !== 'function' && !disposerOf(cleanup))
        throw new TypeError('onDispose() takes a function or a disposable.');
      effectsOf(owner()).onDispose(cleanup);
    },
    generation: () => owner().generation || null,
    probe(check, { timeoutMs } = {}) {
      needFunction(check, 'probe');
      if (timeoutMs !== undefined && !(timeoutMs >= 1 && timeoutMs <= maxDelayMs)) {
        throw new TypeError(`A probe's timeoutMs must be a number from 1 to ${maxDelayMs}.`);
      }
      const instance = owner();
      if (!instance.load) throw new Error('probe() must be called while its module loads.');
      effectsOf(instance).probes.push({ check, timeoutMs, place: callerIn(instance.script) });
    },
  };
  return new Foreign(hot);
}
