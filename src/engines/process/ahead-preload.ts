// Holds a process that was started ahead until it is told which app to be. See ahead.ts.
import type { Assignment } from './ahead.js';

const fs = process.getBuiltinModule('node:fs');
const Module = process.getBuiltinModule('node:module');
const threads = process.getBuiltinModule('node:worker_threads');
const assignmentFd = 5;
/** Worker threads inherit this preload in place of those that the app should have had. */
const key = 'rootswap.preloads';

if (threads.isMainThread) {
  const text = fs.readFileSync(assignmentFd, 'utf8');
  fs.closeSync(assignmentFd);
  if (text === '') process.exit();
  const { directory, entry, env, execArgv, preloads } = JSON.parse(text) as Assignment;
  process.chdir(directory);
  Object.assign(process.env, env);
  process.argv[1] = entry;
  process.execArgv = execArgv;
  threads.setEnvironmentData(key, preloads);
  // Node calls this once the preloads have run, with the entry that it read from its command line.
  Module.runMain = Module.runMain.bind(Module, entry);
}
for (const preload of (threads.getEnvironmentData(key) ?? []) as string[])
  Module.createRequire(preload)(preload);
