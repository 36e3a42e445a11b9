import http from 'node:http';

/** The same server for every tool. `entry` gives the workload's entry module, as that tool has it now. */
export function serve(entry, around = (listener) => listener) {
  const listener = async (request, response, ...rest) => {
    try {
      const { handler } = await entry(request, ...rest);
      response.end(JSON.stringify(await handler(Number(request.url.slice(1)))));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  };
  http.createServer({ keepAliveTimeout: 0 }, around(listener)).listen(process.env.PORT, '127.0.0.1');
}
