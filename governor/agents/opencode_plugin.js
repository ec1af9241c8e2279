// Loaded by opencode in a trial. It hands over the login, and adds to the event stream what
// `opencode run` leaves out. It changes no request and no reply.

const apiKey = process.env.OPENCODE_PROVIDER_KEY;
delete process.env.OPENCODE_PROVIDER_KEY;

function emit(type, fields) {
  process.stdout.write(JSON.stringify({ type, ...fields }) + "\n");
}

function parseOrEmpty(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

// Counts the text in a chat request, without the spaces and repeats that a tokenizer could fold away.
function countCharacters(body) {
  const { messages = [], tools = [] } = parseOrEmpty(body);
  const texts = messages.map(({ content }) => (typeof content === "string" ? content : ""));
  texts.push(...tools.map((tool) => tool.function?.description ?? ""));
  const singleSpaced = texts.join(" ").replace(/\s+/g, " ");
  return singleSpaced.replace(/(\D)\1\1+/g, "$1$1").length;
}

// Passes a streamed reply through, and at its end emits what opencode drops: the model, a refusal,
// and some of a chat endpoint's counts.
function observeReply(reply) {
  const decoder = new TextDecoder();
  let partialLine = "";
  function readLine(line) {
    const data = line.startsWith("data:") ? parseOrEmpty(line.slice("data:".length)) : {};
    const model = data.model ?? data.modelVersion ?? (data.message ?? data.response)?.model;
    if (model && typeof model === "string") reply.model = model;
    if (data.usage?.prompt_tokens !== undefined) reply.usage = data.usage;
    if (data.choices?.[0]?.delta?.refusal) reply.refused = true;
  }
  return new TransformStream({
    transform(chunk, controller) {
      const lines = (partialLine + decoder.decode(chunk, { stream: true })).split("\n");
      partialLine = lines.pop();
      lines.forEach(readLine);
      controller.enqueue(chunk);
    },
    flush() {
      readLine(partialLine);
      emit("reply", reply);
    },
  });
}

export const Governor = async ({ client }) => {
  const subagentSessions = new Set();
  let lastHttpError = {};
  let emittedSystem = false;
  let requestsSinceOverflow = 1;

  async function observedFetch(url, request) {
    lastHttpError = {};
    requestsSinceOverflow += 1;
    emit("request", {});
    const response = await fetch(url, request);
    if (response.ok && response.body) {
      const reply = { characters: countCharacters(request?.body) };
      return new Response(response.body.pipeThrough(observeReply(reply)), response);
    }
    const responseBody = (await response.clone().text()).slice(0, 4096);
    lastHttpError = { statusCode: response.status, responseBody };
    return response;
  }

  return {
    async config(config) {
      for (const provider of Object.values(config.provider)) {
        provider.options = { ...provider.options, fetch: observedFetch };
        if (apiKey) provider.options.apiKey = apiKey;
      }
    },
    async "chat.params"({ model, message }) {
      const wanted = message.model.variant;
      const known = Object.keys(model.variants ?? {});
      if (wanted && !known.includes(wanted)) {
        const advice = known.length ? `use ${known.join(", ")}` : "leave it out";
        throw new Error(`opencode would ignore reasoning "${wanted}" for this model; ${advice}`);
      }
    },
    async "experimental.chat.system.transform"(_, { system }) {
      if (emittedSystem) return;
      emittedSystem = true;
      const [servers, agents] = await Promise.all([client.mcp.status(), client.app.agents()]);
      const subagents = agents.data.filter(({ mode }) => mode === "subagent");
      const names = subagents.map(({ name }) => name);
      emit("system", { text: system.join("\n"), servers: servers.data, agents: names });
    },
    async event({ event: { type, properties } }) {
      const { status, error, info, part } = properties ?? {};
      if (type === "session.status" && status.type === "retry") {
        const seconds = Math.max(0, status.next - Date.now()) / 1000;
        const data = { message: status.message, ...lastHttpError };
        emit("retry", { attempt: status.attempt, seconds, error: { data } });
      } else if (type === "session.error" && error?.name === "ContextOverflowError") {
        // If even the task alone or a summary does not fit, opencode would summarise for ever.
        if (requestsSinceOverflow <= 2) emit("retry", { error });
        requestsSinceOverflow = 0;
      } else if (type === "session.created" && info.parentID) {
        subagentSessions.add(info.id);
      } else if (subagentSessions.has(part?.sessionID)) {
        if (part.type === "step-finish") emit("nested_step", { part });
        if (["completed", "error"].includes(part.state?.status)) emit("tool_use", { part });
      }
    },
  };
};
