import v8 from 'node:v8';
import { adopt, moduleOf } from './commonjs.js';
import { describeThrown, failureAt } from './failures.js';
import type { Body, Instance } from './instance.js';
import { Runtime } from './runtime.js';
import type { Script } from './script.js';

const cacheFlag = /--no-?compilation[-_]cache/;
const cacheWasOn = !process.execArgv.some((flag) => cacheFlag.test(flag));

/** V8's compilation cache would keep every version of every module. */
export function withoutCompilationCache<T>(work: () => T): T {
  if (!cacheWasOn) return work();
  v8.setFlagsFromString('--no-compilation-cache');
  try {
    return work();
  } finally {
    v8.setFlagsFromString('--compilation-cache');
  }
}

type Factory = (runtime: Runtime) => (...args: unknown[]) => unknown;

/**
 * The script is run again for each instance, which shares its bytecode but not what V8 learns of it. Calling
 * one factory twice would share that too, and make calls to imports several times slower.
 */
function compile(script: Script): Factory {
  const { filename } = script;
  try {
    return script.compiled().runInThisContext() as Factory;
  } catch (error) {
    // Node puts the file and line, that line's text and a caret in front of the stack.
    const [head = '', , caret = ''] = String((error as Error).stack).split('\n', 3);
    const line = head.startsWith(`${filename}:`) ? Number(head.slice(filename.length + 1)) : 0;
    const at = line > 0 ? script.locate({ line, column: Math.max(caret.indexOf('^'), 0) + 1 }) : undefined;
    const why = `Node ${process.versions.node} cannot compile this: ${describeThrown(error)}`;
    throw failureAt('link-failed', 'prepare', { script, at }, why, error);
  }
}

function createCommonJs(instance: Instance): void {
  const { file } = instance.script;
  const runtime = new Runtime(instance);
  const wrapper = compile(instance.script)(runtime);
  const module = (instance.module = moduleOf(instance));
  instance.run = () => {
    const { require } = runtime.commonjs;
    adopt(instance);
    wrapper.call(
      module.exports,
      module.exports,
      require,
      Object.assign(module, { require }),
      file,
      module.path,
    );
    module.loaded = true;
  };
}

/** Declares a module's bindings and runs none of its code. With top-level await, that takes a moment. */
export function create(instance: Instance): unknown {
  const { script } = instance;
  const { format } = script.shape;
  if (format === 'commonjs') return createCommonJs(instance);
  if (format === 'esm') {
    instance.body = compile(script)(new Runtime(instance))() as Body;
    return instance.body.next();
  }
  const exports: unknown = format === 'json' ? JSON.parse(script.text()) : script[format]();
  instance.module = Object.assign(moduleOf(instance), { exports, loaded: true });
  instance.run = () => {};
  return undefined;
}
