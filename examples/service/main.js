// npx rootswap dev examples/service/logic -- node examples/service/main.js
// Runs three workers on one port, sends them light traffic, and provokes failures on request.
import { spawn } from 'node:child_process';
import cluster from 'node:cluster';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const beside = (path, base = import.meta.url) => fileURLToPath(new URL(path, base));

async function freePort(wanted) {
  const server = net.createServer();
  await once(server.listen(wanted, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

const port = await freePort(process.env.PORT ?? 3000).catch(() => freePort(0));
const url = `http://127.0.0.1:${port}/`;
const workers = new Map();
let stopping = false;

function start(name) {
  const worker = cluster.fork({ PORT: port, ROOTSWAP_NAME: name });
  workers.set(name, worker);
  worker.on('exit', () => setTimeout(() => stopping || start(name), 3000).unref());
  return new Promise((resolve) => worker.once('listening', resolve));
}

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    stopping = true;
    const running = [...workers.values()].filter((worker) => !worker.isDead());
    await Promise.all(running.map((worker) => (worker.process.kill(), once(worker, 'exit'))));
    process.exit();
  });
}

/** Runs a command as you would in another terminal, without the workers' token. */
function rootswap(...args) {
  const cli = beside('dist/src/cli/main.js', import.meta.resolve('rootswap/package.json'));
  const env = { ...process.env, ROOTSWAP_URL: '', ROOTSWAP_TOKEN: '' };
  // `dev` prints each push, so only `status` needs to be heard.
  const output = args[0] === 'status' ? 'inherit' : 'ignore';
  return spawn(process.execPath, [cli, ...args], { env, stdio: ['ignore', output, output] });
}

let trials = 0;

/** A trial needs traffic, so more is sent while one runs. */
function canary() {
  trials++;
  rootswap('push', beside('subtle'), '--canary', '10,50').on('exit', () => trials--);
}

const commands = new Map([
  ['refuse', () => rootswap('push', beside('faulty'))],
  ['canary', canary],
  ['lose', () => workers.get('web-3').process.kill('SIGKILL')],
  ['rollback', () => rootswap('rollback')],
  ['status', () => rootswap('status')],
]);
const help = `Type and press Enter: ${[...commands.keys()].join(', ')}. Ctrl-C ends everything.`;

cluster.setupPrimary({ exec: beside('worker.js') });
await Promise.all(['web-1', 'web-2', 'web-3'].map(start));
console.log(`Service       ${url}\nEdit examples/service/logic/greeting.ts and save.\n${help}`);
createInterface(process.stdin).on('line', (line) =>
  (commands.get(line.trim()) ?? (() => console.log(help)))(),
);

const languages = ['en', 'de', 'es', 'fr', 'pt-BR'];

const ask = (language) =>
  new Promise((resolve, reject) => {
    const headers = { 'accept-language': language };
    const request = http.get(url, { agent: false, headers, timeout: 2000 }, async (response) => {
      const body = Buffer.concat(await response.toArray().catch(() => [])).toString();
      if (response.statusCode === 200) resolve(body);
      else reject(new Error(`status ${response.statusCode}`));
    });
    request.on('timeout', () => request.destroy(new Error('no answer'))).on('error', reject);
  });

let [answered, failed, newest] = [0, 0, 0];
while (!stopping) {
  try {
    const { generation, message } = JSON.parse(await ask(languages[(answered + failed) % languages.length]));
    answered++;
    // A candidate's answers do not say that it is live.
    if (trials === 0 && generation > newest)
      console.log(`  GET / says "${message}" (${answered} answered, ${failed} failed)`);
    if (trials === 0) newest = Math.max(newest, generation ?? 0);
  } catch {
    failed++;
  }
  await sleep(trials > 0 ? 2 : 50);
}
