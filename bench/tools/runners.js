// Tools that run a whole app and replace its process. Each `start` gives `stop`, and `deploy` if a save is not enough.
import { execFile, execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { own } from '../support.js';

const script = (relative) => fileURLToPath(new URL(relative, import.meta.url));
export const rootswap = script('../../dist/src/cli/main.js');

export const node = (args, where) => ({
  stop: own(spawn(process.execPath, args, { ...where, stdio: 'ignore' })),
});

/** A daemon of its own. Cluster mode is the one in which a reload keeps the port open. */
async function pm2(entry, { cwd, env }) {
  // Its sockets need a short path.
  const PM2_HOME = fs.mkdtempSync(path.join(os.tmpdir(), 'pm2-'));
  const options = {
    cwd,
    env: { ...env, PM2_HOME, PM2_DISCRETE_MODE: 'true', PM2_DISABLE_VERSION_CHECK: 'true' },
  };
  const bin = script('../node_modules/pm2/bin/pm2');
  const run = (...args) => promisify(execFile)(process.execPath, [bin, ...args], options);
  const stop = () => {
    process.off('exit', stop);
    execFileSync(process.execPath, [bin, 'kill'], { ...options, stdio: 'ignore' });
    fs.rmSync(PM2_HOME, { recursive: true, force: true });
  };
  process.on('exit', stop);
  await run('start', entry, '--name', 'app', '--instances', '1');
  return { stop, deploy: () => run('reload', 'app') };
}

export const runners = {
  rootswap: {
    title: '`rootswap dev --app`',
    typescript: true,
    start: (entry, where) => node([rootswap, 'dev', '.', '--app', entry], where),
  },
  node: { title: '`node --watch`', start: (entry, where) => node(['--watch', entry], where) },
  tsx: {
    title: '`tsx watch`',
    typescript: true,
    start: (entry, where) => node([script('../node_modules/tsx/dist/cli.mjs'), 'watch', entry], where),
  },
  pm2: { title: '`pm2 reload`', start: pm2 },
};
