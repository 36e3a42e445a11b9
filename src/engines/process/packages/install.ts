import { once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import spawn from 'cross-spawn';
import { messageOf, RootswapError } from '../../../model/errors.js';

const outputLength = 3000;

/** Each installs exactly the lockfile or fails, and runs install scripts. */
export function installCommand(lockfile: string, text: string, isWorkspace: boolean): string[] | undefined {
  if (lockfile === 'package-lock.json' || lockfile === 'npm-shrinkwrap.json') {
    return ['npm', 'ci', '--no-audit', '--no-fund'];
  }
  if (lockfile === 'pnpm-lock.yaml') {
    // Otherwise pnpm looks upwards for a workspace, and would install into base.
    return ['pnpm', 'install', '--frozen-lockfile', ...(isWorkspace ? [] : ['--ignore-workspace'])];
  }
  if (lockfile !== 'yarn.lock') return undefined;
  return /^__metadata:/m.test(text)
    ? ['yarn', 'install', '--immutable']
    : ['yarn', 'install', '--frozen-lockfile', '--non-interactive'];
}

/** Settles only when the package manager has ended, so that nothing writes to `cwd` afterwards. */
export async function runInstall(
  command: string[],
  cwd: string,
  signal: AbortSignal,
  timeoutMs?: number,
): Promise<void> {
  signal.throwIfAborted();
  // `npm start` and `npx` set these to base, where they would send the install.
  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      !/^(npm_config_(local_prefix|workspaces?)|npm_package_.*|npm_lifecycle_.*|INIT_CWD)$/i.test(name),
  );
  const child = spawn(command[0]!, command.slice(1), {
    cwd,
    env: { ...Object.fromEntries(inherited), PWD: cwd, YARN_NODE_LINKER: 'node-modules' },
    stdio: ['ignore', 'pipe', 'pipe'],
    // A group of its own, so that install scripts and their compilers can be ended with it.
    detached: process.platform !== 'win32',
  });
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) {
    stream.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(-outputLength)));
  }
  const kill = (): void => {
    try {
      if (child.pid !== undefined)
        process.kill(process.platform === 'win32' ? child.pid : -child.pid, 'SIGKILL');
    } catch {
      // The group has already ended.
    }
  };
  let late = false;
  const timer = timeoutMs === undefined ? undefined : setTimeout(() => ((late = true), kill()), timeoutMs);
  signal.addEventListener('abort', kill);
  process.once('exit', kill);
  child.once('exit', kill);
  const refusal = (code: 'timeout' | 'discarded' | 'link-failed', what: string): RootswapError =>
    new RootswapError(
      code,
      'prepare',
      `\`${command.join(' ')}\` ${what}\n${stripVTControlCharacters(output)}`.trim(),
    );
  try {
    const [status, killedBy] = (await once(child, 'close').catch((error: NodeJS.ErrnoException) => {
      const why = error.code === 'ENOENT' ? `${command[0]} is not on the PATH` : messageOf(error);
      throw refusal('link-failed', `could not be started: ${why}.`);
    })) as [number | null, string | null];
    if (signal.aborted) throw refusal('discarded', 'was cancelled.');
    if (late)
      throw refusal('timeout', `did not finish within ${timeoutMs} ms. Push with a longer prepare timeout.`);
    if (status !== 0) throw refusal('link-failed', `failed with ${killedBy ?? `exit code ${status}`}:`);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', kill);
    process.off('exit', kill);
  }
}
