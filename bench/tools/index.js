import { spawn } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, now, own, scratch, start } from '../support.js';
import { ALL, write } from '../workload.js';

export const titles = {
  rootswap: 'rootswap',
  'hot-hook': 'hot-hook',
  vite: "Vite's module runner",
  dynohot: 'dynohot',
  query: "import('…?v=')",
  restart: 'node --watch',
};
const flags = { dynohot: ['--import', 'dynohot/register'], restart: ['--watch'] };
const giveUpMs = 30_000;

/** Undefined for a request that failed. */
export function ask(port, agent, waitMs = 0) {
  return new Promise((resolve) => {
    const request = http.get(
      { host: '127.0.0.1', port, path: `/${waitMs}`, agent, timeout: giveUpMs },
      (response) => {
        response.toArray().then(
          (chunks) => resolve(response.statusCode === 200 ? JSON.parse(Buffer.concat(chunks)) : undefined),
          () => resolve(),
        );
      },
    );
    request.on('timeout', () => request.destroy()).on('error', () => resolve());
  });
}

/** One tool, serving a folder of its own in a process of its own. `copies` adds that many more workloads. */
export async function startTool(name, { copies = 0, ...options }) {
  const [cwd, port] = [scratch(), await freePort()];
  const dir = path.join(cwd, 'logic');
  let stamp = 1;
  write(dir, ALL, stamp, options);
  for (let copy = 0; copy < copies; copy++) write(path.join(dir, `copy${copy}`), ALL, stamp, options);
  // A host imports ./logic/ by a literal name, as hot-hook and dynohot need, so it runs as a copy beside it.
  fs.copyFileSync(new URL(`hosts/${name}.js`, import.meta.url), path.join(cwd, 'main.js'));

  const orchestrator =
    name === 'rootswap' ? await start('orchestrator', { dataDir: path.join(cwd, 'data') }) : undefined;
  const env = { ...process.env, PORT: port, LANGUAGE: options.language };
  Object.assign(env, { ROOTSWAP_URL: orchestrator?.hello.url, ROOTSWAP_TOKEN: orchestrator?.hello.token });
  const needsTypeScript = options.language === 'ts' && name !== 'rootswap' && name !== 'vite';
  const hooks = needsTypeScript ? ['--import', new URL('with-typescript.js', import.meta.url).href] : [];
  const stop = own(
    spawn(process.execPath, [...hooks, ...(flags[name] ?? []), 'main.js'], { cwd, env, stdio: 'ignore' }),
  );
  await orchestrator?.ask('watch', dir);

  const agent = new http.Agent({ keepAlive: true });
  /** Milliseconds until an answer is `wanted`, or undefined if none is. */
  const until = async (wanted) => {
    const from = now();
    while (now() - from < giveUpMs) {
      const reply = await ask(port, agent);
      if (reply && wanted(reply)) return now() - from;
      if (!reply) await sleep(2);
    }
  };
  if ((await until(() => true)) === undefined) throw new Error(`${name} did not start`);
  return {
    name,
    port,
    orchestrator,
    until,
    /** From the last byte written to the first answer that shows all of it. */
    save(names) {
      write(dir, names, ++stamp, options);
      return until((reply) => (names.length === 1 ? reply.leaf : reply.min) === stamp);
    },
    stop: () => (agent.destroy(), Promise.all([stop(), orchestrator?.stop()])),
  };
}
