"""Configs in the forms that models' files have, with sizes like those of well-known models."""


def config(model_type, hidden, intermediate, layers, heads, **others):
    sizes = {"hidden_size": hidden, "intermediate_size": intermediate, "num_hidden_layers": layers}
    return {
        "model_type": model_type,
        **sizes,
        "num_attention_heads": heads,
        "torch_dtype": "bfloat16",
    } | others


LLAMA_70B = config("llama", 8192, 28672, 80, 64, num_key_value_heads=8, vocab_size=128256)
MIXTRAL = config("mixtral", 4096, 14336, 2, 32, vocab_size=32000, num_local_experts=8, num_experts_per_tok=2)
DEEPSEEK = config("deepseek_v3", 7168, 18432, 5, 128, vocab_size=129280)
LLAMA_4 = {
    "model_type": "llama4",
    "text_config": config("llama4_text", 5120, 8192, 4, 40, interleave_moe_layer_step=2),
}
GPT_OSS = config("gpt_oss", 2880, 2880, 2, 64, vocab_size=201088, num_local_experts=32)


def with_images(model_type, *sizes, **others):
    return {"model_type": model_type, "text_config": config(f"{model_type}_text", *sizes, **others)}


QWEN_3_5 = with_images("qwen3_5", 5120, 17408, 8, 32, vocab_size=248320, linear_num_value_heads=48)
GEMMA_4 = with_images("gemma4", 5376, 21504, 7, 32, num_key_value_heads=16, hidden_size_per_layer_input=0)
GEMMA_4["text_config"] |= {"attention_k_eq_v": True, "num_global_key_value_heads": 4}
GEMMA_4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 128,
    "top_k_experts": 8,
    "moe_intermediate_size": 704,
}
MODELS = {
    "qwen2_vl": config("qwen2_vl", 1536, 8960, 2, 12, num_key_value_heads=2, vocab_size=151936),
    "qwen2_5_vl": with_images("qwen2_5_vl", 5120, 27648, 2, 40, vocab_size=152064),
    "qwen3_vl": with_images("qwen3_vl", 2560, 9728, 2, 32, num_key_value_heads=8, vocab_size=151936),
    "qwen3_vl_moe": with_images("qwen3_vl_moe", 2048, 6144, 2, 32, num_experts=128, vocab_size=151936),
    "qwen3_next": config("qwen3_next", 2048, 5120, 5, 16, vocab_size=151936, full_attention_interval=2),
    "qwen3_5": QWEN_3_5,
    "qwen3_5_moe": with_images("qwen3_5_moe", 2048, 512, 4, 16, vocab_size=248320),
    "gemma4": GEMMA_4,
    "gemma4 for phones": with_images(
        "gemma4", 1536, 6144, 12, 8, num_key_value_heads=1, num_kv_shared_layers=5, use_double_wide_mlp=True
    ),
    "gemma4 with experts": with_images("gemma4", 2816, 2112, 6, 16, **GEMMA_4_EXPERTS),
    "gemma4_unified": with_images("gemma4_unified", 3840, 15360, 6, 16, num_key_value_heads=8),
    "deepseek_v3": DEEPSEEK,
    "deepseek_v2": config("deepseek_v2", 2048, 10944, 3, 16, vocab_size=102400, q_lora_rank=None)
    | {"first_k_dense_replace": 1, "moe_intermediate_size": 1408, "num_experts_per_tok": 6},
    "llama4": LLAMA_4,
    "gpt_oss": GPT_OSS,
    "ministral3": config("ministral3", 3072, 9216, 2, 32, vocab_size=131072, tie_word_embeddings=True),
    "mistral with a null": config("mistral", 4096, 14336, 2, 32, head_dim=None, vocab_size=32768),
    "llama": LLAMA_70B | {"num_hidden_layers": 2},
    "llama with biases": config(
        "llama", 512, 1376, 3, 8, vocab_size=32001, attention_bias=True, mlp_bias=True
    ),
    "mistral": config("mistral", 5120, 14336, 2, 32, head_dim=128, vocab_size=131072, attention_bias=True),
    "ministral": config("ministral", 4096, 12288, 2, 32, head_dim=128, vocab_size=131072),
    "mistral3": {
        "model_type": "mistral3",
        "text_config": config("mistral", 5120, 32768, 2, 32, head_dim=128, vocab_size=131072),
    },
    "qwen2": config("qwen2", 3584, 18944, 2, 28, num_key_value_heads=4, vocab_size=152064),
    "qwen3": config("qwen3", 1024, 3072, 2, 16, num_key_value_heads=8, vocab_size=151936),
    "gemma": config("gemma", 2048, 16384, 2, 8, num_key_value_heads=1, vocab_size=256000),
    "gemma2": config("gemma2", 4608, 36864, 2, 32, num_key_value_heads=16, head_dim=128, vocab_size=256000),
    "gemma3_text": config("gemma3_text", 1152, 6912, 2, 4, num_key_value_heads=1, vocab_size=262144),
    "gemma3": {
        "model_type": "gemma3",
        "text_config": {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 2},
    },
    "mixtral": MIXTRAL,
    "qwen2_moe": config("qwen2_moe", 2048, 5504, 4, 16, vocab_size=151936, decoder_sparse_step=2),
    "qwen3_moe": config(
        "qwen3_moe", 2048, 6144, 3, 32, head_dim=128, vocab_size=151936, num_experts=64, mlp_only_layers=[1]
    ),
}
