-- Closes a fresh Lua state off: fills `globals` with what scripts may use, and makes `environment`
-- their view of it.
--
-- Nothing that outlives a run is writable: a script reaches each shared table only through an empty, locked
-- proxy. Nothing catches an error without passing it through `caught`, which fails once the script is killed.

local environment, globals, helpers = ...
local caught, checkpoint, compile = helpers.caught, helpers.checkpoint, helpers.compile

local error, pairs, pcall, setmetatable, tostring, type = error, pairs, pcall, setmetatable, tostring, type

local function refuse_write() error(helpers.READ_ONLY, 2) end

local function protect(shared, proxy)
  proxy = proxy or {}
  return setmetatable(proxy,
    {__index = shared, __newindex = refuse_write, __metatable = proxy, [helpers.PROXY_MARK] = true})
end

for name in ([[_VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget rawset select
               setmetatable tonumber tostring type unpack]]):gmatch("%S+") do
  globals[name] = _G[name]
end

-- These catch errors.
do
  local function as_text(ok, ...)
    if ok then return ok, ... end
    local raised = caught((...))
    return false, type(raised) == "table" and type(raised.err) == "string" and raised.err or raised
  end
  function globals.pcall(...) return as_text(pcall(...)) end

  -- The handler runs after unwinding: one that ran inside the hook would run without hooks, unkillable.
  local function handled(handler, ok, ...)
    if ok then return ok, ... end
    local handler_ok, result = pcall(handler, caught((...)))
    return false, handler_ok and result or caught(result)
  end
  function globals.xpcall(body, handler) return handled(handler, pcall(body)) end

  local create, resume = coroutine.create, coroutine.resume
  local function as_value(ok, ...)
    if ok then return ok, ... end
    return false, caught((...))
  end
  local function passed_on(ok, ...)
    if ok then return ... end
    error((...), 0)
  end
  -- Each coroutine counts instructions afresh, so short ones would never reach the hook.
  function coroutine.resume(...)
    checkpoint()
    return as_value(resume(...))
  end
  function coroutine.wrap(body)
    local thread = create(body)
    return function(...)
      checkpoint()
      return passed_on(resume(thread, ...))
    end
  end
end

-- These call a function many times over. Unless that is written in Lua, the hook would never run.
do
  local is_compiled, sort_plain, sort = helpers.is_compiled, helpers.sort_plain, table.sort
  local function interpreted(f)
    return is_compiled(f) and function(a, b) return (f(a, b)) end or f
  end
  local function ascending(a, b) return a < b end

  function table.sort(t, less)
    if less ~= nil then
      sort(t, interpreted(less))
    elseif not sort_plain(t) then
      sort(t, ascending)
    end
  end
  for _, name in pairs({"foreach", "foreachi"}) do
    local each = table[name]
    table[name] = function(t, f) return each(t, interpreted(f)) end
  end
end

-- Tuning the collector would outlast the script.
do
  local collectgarbage = collectgarbage
  local tuning = {stop = true, restart = true, setpause = true, setstepmul = true}
  function globals.collectgarbage(option, ...)
    if tuning[option] then return 0 end
    checkpoint()
    return collectgarbage(option, ...)
  end
end

function globals.loadstring(source, name) return compile(source, name or source, environment) end

function globals.load(reader, name)
  local pieces = {}
  for piece in reader do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return compile(table.concat(pieces), name or "=(load)", environment)
end

for name in ("bit cjson cmsgpack coroutine math server string struct table"):gmatch("%S+") do
  globals[name] = protect(_G[name])
end
globals.os = protect({clock = os.clock})
globals.redis, globals._G = globals.server, protect(globals, environment)
getmetatable("").__metatable = protect({__index = globals.string})

setmetatable(globals, {__index = function(_, name)
  error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
end})
globals.KEYS, globals.ARGV = false, false
