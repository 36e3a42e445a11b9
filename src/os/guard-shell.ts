import { type ChildProcess, spawn } from 'node:child_process';

/**
 * Starts a shell that cleans up if this process is killed. `script` reads its input, which ends when this
 * process dies, and finds in "$@" the command that runs the Node program `reaper`. A waiting shell costs far
 * less memory than a waiting Node.
 */
export function startGuardShell(script: string, reaper: string[], env = process.env): ChildProcess {
  const shell = spawn('/bin/sh', ['-c', script, 'rootswap-guard', process.execPath, ...reaper], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...env, NODE_OPTIONS: '' },
  });
  // There is no shell on Windows or in some containers. Both end a dead process's children themselves.
  shell.on('error', () => {}).stdin?.on('error', () => {});
  return shell;
}
