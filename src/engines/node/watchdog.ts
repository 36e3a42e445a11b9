import vm from 'node:vm';

const slot = Symbol.for('rootswap.watchdog');
let caller: vm.Script | undefined;

/** Runs `work`, and ends it by force after `timeoutMs`. False if it had to; then no `finally` in it has run. */
export function runWithin(timeoutMs: number, work: () => void): boolean {
  caller ??= new vm.Script('globalThis[Symbol.for("rootswap.watchdog")]()', {
    filename: 'rootswap:watchdog',
  });
  let thrown: { error: unknown } | undefined;
  Reflect.set(globalThis, slot, () => {
    Reflect.deleteProperty(globalThis, slot);
    try {
      work();
    } catch (error) {
      thrown = { error };
    }
  });
  try {
    caller.runInThisContext({ timeout: Math.max(1, Math.ceil(timeoutMs)) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return false;
    throw error;
  }
  if (thrown) throw thrown.error;
  return true;
}
