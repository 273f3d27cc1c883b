"""Which tokenizer class `transformers.AutoTokenizer` chooses for a model's files."""

from bert_data.tokenizers.files.config import Configs

# The class that uses a tokenizer.json as it is.
GENERIC = "TokenizersBackend"

_GENERIC_NAMES = ("PreTrainedTokenizer", "PythonBackend", "BloomTokenizer")
_OTHER = "tokenizer"  # a class that we do not know

# Each class, and the values of `model_type` that mean it, as of transformers 5.27.
_MODEL_TYPES = {
    "BertTokenizer": """
        align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git
        grounding-dino layoutlm lxmert megatron-bert mm-grounding-dino mobilebert nezha nomic_bert
        qdqbert realm retribert squeezebert tvp vilt visual_bert
    """,
    "DPRQuestionEncoderTokenizer": "dpr",
    "FunnelTokenizer": "funnel",
    "MPNetTokenizer": "mpnet",
    "RobertaTokenizer": """
        bart bridgetower clap data2vec-text florence2 ibert led lilt longformer mega mra mvp roberta
        roberta-prelayernorm
    """,
    "LukeTokenizer": "luke",
    "DebertaTokenizer": "deberta",
    "GPT2Tokenizer": """
        blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip
        instructblipvideo jais2 opt phi starcoder2
    """,
    "GPTNeoXTokenizer": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "Qwen2Tokenizer": """
        audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr
        llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl
        qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl
        qwen3_vl_moe vibevoice
    """,
    "CLIPTokenizer": """
        aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip
    """,
    "HerbertTokenizer": "herbert",
    "LlamaTokenizer": "idefics idefics2",
    "GemmaTokenizer": """
        diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma
        shieldgemma2 t5gemma zaya
    """,
    "XLMRobertaTokenizer": "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
    "CamembertTokenizer": "camembert",
    "BarthezTokenizer": "barthez",
    "AlbertTokenizer": "albert yoso",
    "FNetTokenizer": "fnet",
    "RemBertTokenizer": "rembert",
    "BigBirdTokenizer": "big_bird",
    "DebertaV2Tokenizer": "deberta-v2",
    "T5Tokenizer": "mt5 musicgen musicgen_melody switch_transformers t5",
    "BertJapaneseTokenizer": "bert-japanese",
    "RoFormerTokenizer": "roformer",
    "PhobertTokenizer": "phobert",
    "BertweetTokenizer": "bertweet",
    GENERIC: """
        EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe
        flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2
        gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid granitemoeshared
        h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder jamba kimi_k25
        kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr minicpmv
        minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 mistral_large4
        mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron nvfp4
        nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x
        persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5
        vipllava voxtral voxtral_realtime xlm-roberta-xl
    """,
    _OTHER: """
        aya_vision bartpho bert-generation biogpt blenderbot blenderbot-small byt5 canine clvp
        code_llama cohere cohere2 cpm cpmant ctrl data2vec-audio dia ergo esm esmc esmfold2
        fastspeech2_conformer flaubert fsmt gpt-sw3 gpt_neox_japanese granite_speech5_ctc hubert
        lasr_ctc lasr_encoder layoutlmv2 layoutlmv3 layoutxlm m2m_100 marian markuplm mbart mbart50
        mgp-str mluke myt5 nemotron3_5_asr nemotron_asr_streaming nllb nllb-moe nougat omniasr_ctc
        openai-gpt parakeet_ctc parakeet_rnnt parakeet_tdt pegasus perceiver plbart pp_formulanet
        prophetnet qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe
        qwen4_moe_text qwen4_text rag reformer roc_bert seamless_m4t seamless_m4t_v2 siglip siglip2
        speech_to_text speecht5 splinter tapas tipsv2 udop unispeech unispeech-sat videoprism vits
        wav2vec2 wav2vec2-bert wav2vec2-conformer wav2vec2_phoneme whisper xglm xlm xlnet
    """,
}
CLASS_OF_MODEL_TYPE = {
    model_type: name for name, types in _MODEL_TYPES.items() for model_type in types.split()
}
# For these, as for the generic ones, transformers ignores the class that the files name.
_OVERRULING_TYPES = ("qwen2", "qwen3_5", "qwen3_5_moe", "siglip2")
_IGNORING_OWN_CODE = ("modernbert", "modernbert-decoder", "qwen2")


def chosen_class(configs: Configs) -> tuple[str, str] | None:
    """The class's name, and what in the files says so. None if nothing does."""
    model_type = configs.model_type
    of_model = CLASS_OF_MODEL_TYPE.get(model_type)
    if configs.tokenizer_class and of_model != GENERIC and model_type not in _OVERRULING_TYPES:
        name, file = configs.tokenizer_class
        name = name.removesuffix("Fast")
        return GENERIC if name in _GENERIC_NAMES else name, f"its {file}"
    return (of_model, f"its model_type, {model_type}") if of_model else None


def own_code(configs: Configs) -> str | None:
    """The class in the model's own Python files that its `auto_map` names, if it does."""
    classes = configs.tokenizer.get("auto_map")
    if isinstance(classes, dict):
        classes = classes.get("AutoTokenizer")
    if not classes or configs.model_type in _IGNORING_OWN_CODE:
        return None
    names = classes if isinstance(classes, list) else [classes]
    return next((str(name) for name in names if name), None)
