import net from 'node:net';
import { describe, expect, test } from 'vitest';
import { bundleOf, fleet } from '../support/fleet.js';
import { folder } from '../support/folder.js';
import { appProject } from './support.js';

const handler = `async (request, response) => {
  console.log('began', request.url);
  if (request.url === '/upload') await new Promise((resolve) => request.resume().on('end', resolve));
  if (request.url !== '/never') setTimeout(() => response.end('done'), request.url === '/slow' ? 5500 : 0);
}`;

async function started(command, ...flags) {
  const { url, token, registry } = await fleet();
  const files = {
    'www.js': `require('node:http').createServer(${handler}).listen(process.env.PORT, '127.0.0.1');`,
  };
  const app = await appProject(files);
  const env = { ROOTSWAP_URL: url, ROOTSWAP_TOKEN: token, ROOTSWAP_REGISTRY: 'shop' };
  if (command === 'run')
    await registry.push(await bundleOf({ 'www.js': `export default ${handler}` }), { minTargets: 0 });
  else await registry.push(folder({ 'package.json': '{}', ...files }), { app: 'www.js', minTargets: 0 });
  const run = app.start([command, 'www.js', ...flags], env);
  await app.answers('done');
  return { app, run };
}

describe.each(['run', 'supervise'])('at SIGTERM, %s', (command) => {
  test('lets a slow request finish, does not wait for an upload that was dropped, and exits with 0', async () => {
    const { app, run } = await started(command);
    const socket = net.connect(new URL(app.url).port, '127.0.0.1');
    socket.write('POST /upload HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nhalf');
    await run.printed(/began \/upload/);
    socket.destroy();
    const slow = app.get('/slow');
    await run.printed(/began \/slow/);
    expect(await Promise.all([run.stop(), slow])).toEqual([0, 'done']);
  });

  test('says how many requests it cut, and exits with 6', async () => {
    const { app, run } = await started(command, '--shutdown-timeout-ms', '100');
    const never = app.get('/never').catch(() => 'cut');
    await run.printed(/began \/never/);
    expect(await Promise.all([run.stop(), never])).toEqual([6, 'cut']);
    expect(run.lines.join('\n')).toMatch(/1 request was cut off.*100 ms.*--shutdown-timeout-ms/);
  });
});
