// npx rootswap dev examples/app --app server.js
// An ordinary server: it imports nothing from rootswap, and `node server.js` runs it too.
import fs from 'node:fs';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const page = fs.readFileSync(new URL('page.html', import.meta.url));

const server = http.createServer(async (request, response) => {
  if (request.url === '/health') return response.end('ok');
  // Save a file while this one waits: it still gets the old page.
  if (request.url === '/slow') await sleep(1500);
  response.setHeader('content-type', 'text/html; charset=utf-8');
  response.end(page);
});

server.listen(process.env.PORT ?? 3000, '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});

process.on('SIGTERM', () => server.close(() => console.log(`process ${process.pid} has finished`)));
