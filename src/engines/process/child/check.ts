/** The ready request. It goes through a port of its own, since the app's port leads to the active generation. */
import { addressOf, bind } from '../bind.js';
import { speaksHttp, speaksHttp2, speaksTls } from './connection.js';
import { connectionOf } from './connections.js';
import { listeners, type Listener } from './listener.js';

/** Gives a 2xx status if any of the app's HTTP servers does, and else the outcome of the first. */
export async function check(path: string): Promise<number> {
  const servers = [...listeners.values()].filter(({ server }) => speaksHttp(server));
  if (servers.length === 0) throw new Error('the app has no HTTP server to ask');
  const statuses = servers.map((listener) => statusOf(listener, path));
  const good = statuses.map(async (status) =>
    Math.floor((await status) / 100) === 2 ? status : Promise.reject(),
  );
  return Promise.any(good).catch(() => statuses[0]!);
}

async function statusOf(listener: Listener, path: string): Promise<number> {
  const loopback = bind({ address: '127.0.0.1', port: 0, addressType: 4, flags: 0 });
  if (typeof loopback === 'number') throw new Error(`no loopback port is free (errno ${loopback})`);
  loopback.onconnection = (errno, client) => {
    loopback.close();
    if (errno) return;
    if (listener.closed) return client.close();
    listener.onconnection(0, client);
    const connection = connectionOf(client);
    if (connection) connection.counted = false;
  };
  loopback.listen(1);
  try {
    return await get(listener, addressOf(loopback).port, path);
  } finally {
    loopback.close();
  }
}

function get({ server, address }: Listener, port: number, path: string): Promise<number> {
  const host = typeof address === 'string' ? 'localhost' : `localhost:${address.port}`;
  const scheme = speaksTls(server) ? 'https' : 'http';
  // The certificate is for the app's public name, and the peer is this very process.
  const options = { rejectUnauthorized: false };
  const origin = `${scheme}://127.0.0.1:${port}`;
  return new Promise((resolve, reject) => {
    if (speaksHttp2(server)) {
      const session = process.getBuiltinModule('node:http2').connect(origin, options).on('error', reject);
      session
        .request({ ':path': path, ':authority': host })
        .on('response', (headers) => resolve(headers[':status']!))
        .on('error', reject)
        .on('close', () => {
          session.close();
          reject(new Error('the stream closed with no response'));
        })
        .resume();
      return;
    }
    const http = process.getBuiltinModule(`node:${scheme}`) as typeof import('node:https');
    http
      .get(origin, { ...options, path, headers: { host }, agent: false }, (response) => {
        resolve(response.on('error', reject).resume().statusCode!);
      })
      .on('error', reject);
  });
}
